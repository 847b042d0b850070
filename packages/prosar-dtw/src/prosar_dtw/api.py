"""Distances, paths and best-prototype matches, on whichever back end suits the input."""

import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from prosar_dtw import cpu
from prosar_dtw.checks import check_shapes, check_values, radius
from prosar_dtw.inputs import Series, device_of, is_one_series, on_device, to_array, to_tensor


@dataclass(frozen=True)
class Match:
    """Each series' nearest prototype. Arrays or tensors, as the series were.

    Attributes
    ----------
    prototype : int64 (series,)
        Its index; the lowest, if several are equally near.
    distance : (series,)
        The DTW distance to it.
    path : int64 (series, time + length - 1, 2)
        Pairs of (step of the series, step of the prototype), padded at the end with -1.
    """

    prototype: Any
    distance: Any
    path: Any


@cache
def _triton_runs(device: torch.device) -> bool:
    """Try a kernel: the first launch needs a C compiler and Python.h, which slim images lack."""
    if find_spec("triton") is None:
        return False
    try:
        step = torch.zeros(1, 1, 1, device=device)
        import_module("prosar_dtw.gpu").distances(step, step, radius(None))
    except Exception as error:  # each missing tool raises its own kind
        warnings.warn(
            f"DTW runs on the CPU, as Triton could not launch a kernel ({error!r:.200}); "
            "it needs a C compiler and Python's headers",
            stacklevel=1,
        )
        return False
    return True


def _uses_triton(device: torch.device) -> bool:
    return device.type == "cuda" and _triton_runs(device)


def _prepare(x: Series, y: Series, y_name: str, device: torch.device | None) -> Any:
    """The back end for `device`, and both batches as it takes them: contiguous, of one type."""
    if device is not None and _uses_triton(device):
        tensors = to_tensor(x, "x").detach(), to_tensor(y, y_name).detach()
        dtype = torch.float64 if torch.float64 in (t.dtype for t in tensors) else torch.float32
        check_shapes(tensors[0].shape, tensors[1].shape, y_name)
        return import_module("prosar_dtw.gpu"), *(t.to(device, dtype).contiguous() for t in tensors)
    a, b = to_array(x, "x"), to_array(y, y_name)
    check_shapes(a.shape, b.shape, y_name)
    if a.itemsize != b.itemsize:
        return cpu, a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    return cpu, a, b


def _check(backend: Any, x: Any, y: Any, y_name: str, *, paired: bool = False) -> None:
    if not (backend.is_plain(x) and backend.is_plain(y)):
        check_values(torch.as_tensor(x), torch.as_tensor(y), y_name, paired=paired)


def _deliver(result: Any, device: torch.device | None) -> Any:
    return result if device is None else on_device(torch.as_tensor(result), device)


def pairwise_distance(x: Series, y: Series, *, band: int | None = None) -> Any:
    """The DTW distance between every series of `x` and every series of `y`.

    Time grows with the product of the two lengths, and memory with their sum.

    Parameters
    ----------
    x, y : array or tensor (series, time, channels), or list of (time, channels)
        NaN is missing, and steps that are all NaN at the end of a series are padding.
    band : int, optional
        Sakoe-Chiba radius in steps, widened by a pair's difference in length as in tslearn.

    Returns
    -------
    (len(x), len(y))
        The root of the squared differences summed along the best path, over the channels that
        both steps have. A tensor on the device of `x` if that is a tensor; it has no gradient.

    Raises
    ------
    ValueError
        For a wrong shape, an infinite value, or two series with no observed channel in common.
    """
    device, band = device_of(x), radius(band)
    backend, a, b = _prepare(x, y, "y", device)
    table = cpu.plain_distances(a, b, band) if backend is cpu else None
    if table is None:
        _check(backend, a, b, "y")
        table = backend.distances(a, b, band)
    return _deliver(table, device)


def alignment_path(x: Series, y: Series, *, band: int | None = None) -> Any:
    """The best warping path from each series of `x` to the same row of `y`.

    Parameters
    ----------
    x, y : array or tensor (series, time, channels), or list of (time, channels)
        Equally many series. Two (time, channels) arrays are a single pair.
    band : int, optional
        As in `pairwise_distance`.

    Returns
    -------
    int64 (series, time of x + time of y - 1, 2)
        Pairs of (step of x, step of y) from (0, 0) on, padded at the end with -1. A single
        pair gives (steps, 2), with no padding. Walking back from the end, ties go to the
        diagonal and then to a step in `x` alone, as in tslearn.
    """
    single = is_one_series(x) and is_one_series(y)
    batches: Any = ([x], [y]) if single else (x, y)
    device, band = device_of(batches[0]), radius(band)
    backend, a, b = _prepare(batches[0], batches[1], "y", device)
    if len(a) != len(b):
        raise ValueError(
            f"x has {len(a)} series and y has {len(b)}; paths join them row by row, "
            "so pass equally many"
        )
    _check(backend, a, b, "y", paired=True)
    rows = np.arange(len(a)) if backend is cpu else torch.arange(len(a), device=device)
    _, paths = backend.paths(a, b, band, rows)
    return _deliver(paths[0][paths[0, :, 0] >= 0] if single else paths, device)


def match(x: Series, prototypes: Series, *, band: int | None = None, check: bool = True) -> Match:
    """Find the nearest prototype of each series, and the path to it.

    Parameters
    ----------
    x : array or tensor (series, time, channels), or list of (time, channels)
    prototypes : likewise, (prototypes, length, channels)
    band : int, optional
        As in `pairwise_distance`.
    check : bool
        False does not look at the values, so on a GPU it never waits for the device. A series
        that is all NaN then gets prototype 0, an infinite distance and a path of only -1.
    """
    device, band = device_of(x), radius(band)
    backend, a, b = _prepare(x, prototypes, "prototypes", device)
    if check:
        _check(backend, a, b, "prototypes")
    nearest = backend.distances(a, b, band).argmin(1)
    results = nearest, *backend.paths(a, b, band, nearest)
    return Match(*(_deliver(result, device) for result in results))
