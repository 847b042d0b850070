"""Long noisy series that each hold one short motif, at a known place."""

import numpy as np
from scipy.signal import lfilter

BACKGROUNDS = ("white", "red", "drift", "cycle")
_MOTIFS = (
    lambda phase: np.sin(np.pi * phase),
    lambda phase: np.sin(4 * np.pi * phase),
    lambda phase: np.sign(np.sin(3 * np.pi * phase)),
    lambda phase: np.sin(2 * np.pi * (1 + 5 * phase) * phase),
)


def planted(background, *, series=64, time=1000, channels=1, noise=0.3, seed=0):
    """Return the series, each one's motif, and the mask of the 5 to 10% that it fills."""
    rng = np.random.default_rng(seed)
    x = noise * rng.normal(size=(series, time, channels))
    if background == "red":
        x = lfilter([0.6], [1, -0.8], x, axis=1)
    if background == "drift":
        x += 1.5 * rng.normal(size=x.shape).cumsum(axis=1) / np.sqrt(time)
    if background == "cycle":
        turns = 4 * np.arange(time)[:, None] / time + rng.random((series, 1, channels))
        x += 0.7 * np.sin(2 * np.pi * turns)
    kinds, mask = np.arange(series) % len(_MOTIFS), np.zeros((series, time), dtype=bool)
    for row, kind in enumerate(kinds):
        steps = int(time * rng.uniform(0.05, 0.1))
        start = rng.integers(time - steps)
        shape = _MOTIFS[kind](np.linspace(0, 1, steps + 2)[1:-1])
        x[row, start : start + steps, 0] += rng.uniform(1.2, 1.8) * shape
        mask[row, start : start + steps] = True
    return x, kinds, mask


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()
