"""Distances, paths and best-prototype matches, on whichever back end suits the input."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch

from prosar_dtw import cpu
from prosar_dtw.inputs import Series, device_of, to_array

MAX_STEPS = 1 << 22


@dataclass(frozen=True)
class Match:
    prototype: Any
    distance: Any
    path: Any


def _prepare(x, y, band):
    a, b = to_array(x, "x"), to_array(y, "y")
    if a.dtype != b.dtype:
        a, b = a.astype(float), b.astype(float)
    if a.shape[2] != b.shape[2]:
        raise ValueError("x and y have different channels")
    return cpu.prepare(a), cpu.prepare(b), MAX_STEPS if band is None else band


def _out(result, x):
    device = device_of(x)
    return result if device is None else torch.from_numpy(result).to(device)


def pairwise_distance(x, y, *, band=None):
    return _out(cpu.distances(*_prepare(x, y, band)), x)


def alignment_path(x, y, *, band=None):
    if getattr(x, "ndim", 3) == 2:
        path = alignment_path(x[None], y[None], band=band)[0]
        return path[path[:, 0] >= 0]
    return _out(cpu.paths(*_prepare(x, y, band), np.arange(len(x)))[1], x)


def match(x, prototypes, *, band=None, check=True):
    job = _prepare(x, prototypes, band)
    best = cpu.distances(*job).argmin(1)
    return Match(*(_out(r, x) for r in (best, *cpu.paths(*job, best))))
