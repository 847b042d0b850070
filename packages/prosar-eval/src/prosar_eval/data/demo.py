"""A generated dataset whose classes and motif positions are known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prosar_eval.data.blocks import Floats
from prosar_eval.data.dataset import Dataset

_CLASSES = ("bump", "wave", "ripple", "twin")
_COLUMNS = ("a", "b")
_SERIES = 160
_STEPS = 128
_MOTIF_STEPS = 44
_NOISE = 0.3


@dataclass(frozen=True, eq=False)
class Demo:
    """Warped motifs in noise.

    Attributes
    ----------
    train, test : Dataset
        160 series of 128 steps and 2 channels each, in 4 balanced classes.
    train_mask, test_mask : (series, time) of bool
        Where each series' motif lies.
    motifs : (classes, steps, channels)
        Each class's motif before warping, in the order of the sorted labels.
    """

    train: Dataset
    test: Dataset
    train_mask: NDArray[np.bool_]
    test_mask: NDArray[np.bool_]
    motifs: Floats


def make_demo(random_state: int = 0) -> Demo:
    """Generate `demo`: in each series, one stretched, warped and scaled motif in noise."""
    rng = np.random.default_rng(random_state)
    (train, train_mask), (test, test_mask) = _split(rng), _split(rng)
    motifs = np.stack([_motif(name, np.linspace(0, 1, _MOTIF_STEPS)) for name in sorted(_CLASSES)])
    return Demo(train, test, train_mask, test_mask, motifs)


def _motif(name: str, phase: Floats) -> Floats:
    """The motif at `phase` in [0, 1]: (steps, 2). It rises fast, so its ends are well defined."""
    one, two, three = (np.sin(halves * np.pi * phase) for halves in (1, 2, 3))
    plateau = np.tanh(4 * one)
    channels = {
        "bump": (plateau, two),
        "wave": (two, -plateau),
        "ripple": (-three, plateau * np.cos(np.pi * phase)),
        "twin": (plateau * (0.6 + 0.4 * np.cos(2 * np.pi * phase)), -three),
    }[name]
    return np.column_stack([1.5 * channel for channel in channels])


def _split(rng: np.random.Generator) -> tuple[Dataset, NDArray[np.bool_]]:
    labels = rng.permutation(np.resize(_CLASSES, _SERIES))
    white = rng.normal(scale=_NOISE / np.sqrt(2), size=(_SERIES, _STEPS + 1, len(_COLUMNS)))
    values = white[:, 1:] + white[:, :-1]
    mask = np.zeros((_SERIES, _STEPS), dtype=bool)
    for series, name in enumerate(labels):
        steps = round(_MOTIF_STEPS * rng.uniform(0.8, 1.2))
        start = rng.integers(_STEPS - steps + 1)
        even = np.linspace(0, 1, steps + 2)[1:-1]
        # The two slopes sum to less than one, so time never runs backwards.
        warp = sum(rng.uniform(-0.4, 0.4) * np.sin(k * np.pi * even) / (k * np.pi) for k in (1, 2))
        values[series, start : start + steps] += rng.uniform(0.7, 1.3) * _motif(name, even + warp)
        mask[series, start : start + steps] = True
    notes = ("generated: one warped motif a series, in noise",)
    return Dataset(values, columns=_COLUMNS, labels=labels, notes=notes), mask
