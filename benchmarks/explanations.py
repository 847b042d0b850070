"""Whether segments find events, and whether explanations find what decides a label.

A part of `python -m benchmarks.monitoring`; $PROSAR_DATA must hold `pools` and `ucr`.
"""

import os
from pathlib import Path

import numpy as np

from benchmarks.planted import BACKGROUNDS, iou, planted
from prosar_eval import Classifier, load
from prosar_models import ProSAR

# The spans and the filling were chosen on the training splits of these, which are left out.
CHOSEN_ON = "ArrowHead CricketX FaceAll GunPoint Lightning7 ToeSegmentation1 WordSynonyms"
SERIES = 50
SEGMENTS = {"default": {}, "prototypes of whole series": {"prototypes.events": False}}


def segments(x, settings):
    return ProSAR(steps=20, settings=settings).fit(x).segment(x).mask


def moved_at_random(mask, rng):
    """Spans of the same lengths in other places."""
    moved = np.zeros_like(mask)
    for row, marked in zip(moved, mask, strict=True):
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
        sizes = rng.permutation(edges[1::2] - edges[::2])
        gaps = np.sort(rng.integers(0, len(row) - sizes.sum() + 1, len(sizes)))
        for stop, size in zip(gaps + sizes.cumsum(), sizes, strict=True):
            row[stop - size : stop] = True
    return moved


def accuracy_lost(source, rng):
    """By erasing the top fifth of the steps, and a random fifth: as missing, then as the mean."""
    test = source.test.take(rng.permutation(len(source.test))[:SERIES])
    classifier, x = Classifier(ProSAR()).fit(source.train), test.values
    top = (-classifier.explain(x)).argsort(axis=1).argsort(axis=1) < x.shape[1] // 5

    randoms, whole = [moved_at_random(top, rng) for _ in range(3)], classifier.score(test)

    def lost(masks, filling):
        erased = (np.where(mask[..., None], filling, x) for mask in masks)
        return whole - np.mean([classifier.score(series, test.labels) for series in erased])

    fillings = np.nan, np.nanmean(x, axis=1, keepdims=True)
    return [lost(masks, filling) for filling in fillings for masks in ([top], randoms)]


def explanations():
    data, rng = Path(os.environ["PROSAR_DATA"]), np.random.default_rng(0)
    bearings = load(data / "pools" / "Bearings").train.values[::4]
    for name, settings in SEGMENTS.items():
        sets = {kind: planted(kind, seed=100 + i) for i, kind in enumerate(BACKGROUNDS)}
        scores = {kind: iou(segments(x, settings), truth) for kind, (x, _, truth) in sets.items()}
        print(f"{name}: IoU", ", ".join(f"{kind} {score:.2f}" for kind, score in scores.items()))
        mask = segments(bearings, settings)
        held = mask[np.arange(len(mask)), np.abs(bearings[..., 0]).argmax(axis=1)].mean()
        print(f"{name}: Bearings' largest impact held {held:.0%}, by chance {mask.mean():.0%}")
    pigs = load(data / "ucr" / "PigAirwayPressure")
    for name, settings in {"default": {}, "no matches": {"patterns.matches": 0}}.items():
        accuracy = Classifier(ProSAR(settings=settings)).fit(pigs.train).score(pigs.test)
        print(f"{name}: PigAirwayPressure's accuracy {accuracy:.3f}")
    names = sorted({path.name for path in (data / "ucr").iterdir()} - set(CHOSEN_ON.split()))[::4]
    lost = [accuracy_lost(load(data / "ucr" / name), rng) for name in names]
    print("accuracy lost by the top fifth and a random one: as missing, then as the mean")
    for name, row in zip([*names, "mean"], [*lost, np.mean(lost, axis=0)], strict=True):
        print(name, *(f"{value:.3f}" for value in row))
