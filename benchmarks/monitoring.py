"""Anomalies, false alarms and motifs: `python -m benchmarks.monitoring [PART ...]`.

The parts are anomalies and healthy (which need PROSAR_DATA), alarms, motifs, explanations and
speed. Of each family of files, every third in the order of their names, from the first, is the
development part.
"""

import os
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.signal import lfilter, periodogram
from sklearn.metrics import average_precision_score, f1_score, pairwise_distances_argmin_min

from benchmarks.commands import time_commands, write_files
from benchmarks.explanations import explanations
from benchmarks.planted import BACKGROUNDS, iou, planted
from prosar_eval import AnomalyDetector, read
from prosar_models import ProSAR, monitoring
from prosar_models.motifs import find_motifs

PARTS = {"development": [0], "held out": [1, 2], "all": [0, 1, 2]}
RATE = AnomalyDetector(ProSAR()).false_alarms


class Cut(ProSAR):
    """The control: as many prototypes, cut from the normal rows at random and never refined."""

    learn_prototypes = staticmethod(partial(monitoring.learn, rounds=0, rare=0))


def cases(family):
    """Each file's rows as a user would pass them, its labels, and its number of normal rows."""
    for path in sorted((Path(os.environ["PROSAR_DATA"]) / "anomaly" / family).iterdir()):
        if family in ("ucr", "service"):
            file = np.load(path)
            yield file["x"][None, :, None].astype(float), file["label"], int(file["n_train"])
        elif family == "nab":
            table = pd.read_csv(path)
            yield table.value.to_numpy(float)[None, :, None], table.label, int(0.15 * len(table))
        elif "anomaly-free" not in path.name:
            table = pd.read_csv(path, sep=";")
            yield table.iloc[:, 1:9].to_numpy()[None], table.anomaly, 400


def detector(model):
    def judge(x, normal):
        found = AnomalyDetector(model).fit(x[:, :normal]).assess(x)
        return found.scores[0], found.alarms[0]

    return judge


def mahalanobis(x, normal):
    """Of 10-step means, with the normal rows' own quantile as the threshold."""
    means = uniform_filter1d(x[0], 10, axis=0)
    means = means - means[:normal].mean(axis=0)
    scores = np.sum(means @ np.linalg.pinv(np.atleast_2d(np.cov(means[:normal].T))) * means, 1)
    return scores, scores > np.quantile(scores[:normal], 1 - RATE)


def moving_median(x, normal):
    """The distance from a centred median of 61 steps, with the normal rows' own quantile."""
    scores = np.abs(x[0, :, 0] - median_filter(x[0, :, 0], 61))
    return scores, scores > np.quantile(scores[:normal], 1 - RATE)


def period(line):
    frequencies, power = periodogram(line)
    return int(np.clip(1 / frequencies[1 + (power * (frequencies > 1 / 400))[1:].argmax()], 8, 400))


def matrix_profile(x, normal):
    """The distance to the nearest standardised normal window, one period long."""
    length = period(x[0, :normal, 0])
    windows = sliding_window_view(x[0, :, 0], length)
    windows = (windows - windows.mean(1, keepdims=True)) / (windows.std(1, keepdims=True) + 1e-9)
    windows = windows.astype(np.float32)
    _, nearest = pairwise_distances_argmin_min(windows, windows[: normal - length + 1])
    return np.pad(nearest, (length // 2, (length - 1) // 2), mode="edge"), None


BASELINES = {
    "service": {"moving median": moving_median},
    "ucr": {"matrix profile": matrix_profile},
    "nab": {"matrix profile": matrix_profile, "Mahalanobis": mahalanobis},
    "skab": {"Mahalanobis": mahalanobis},
}


def anomalies():
    header = "files | method | part | found | average precision | F1 | healthy rows flagged"
    print(f"| {header} | files over 5% |\n" + "|---" * 8 + "|")
    for family, baselines in BASELINES.items():
        methods = {"refined prototypes": detector(ProSAR()), "cut prototypes": detector(Cut())}
        for name, judge in (methods | baselines).items():
            results = []
            for x, labels, normal in cases(family):
                scores, alarms = judge(x, normal)
                truth, scores = np.asarray(labels)[normal:] > 0, scores[normal:]
                alarms = np.zeros_like(truth) if alarms is None else alarms[normal:]
                hit = np.abs(np.flatnonzero(truth) - scores.argmax()).min() <= 100
                results.append((hit, average_precision_score(truth, scores), truth, alarms))
            for part, thirds in PARTS.items():
                chosen = [result for i, result in enumerate(results) if i % 3 in thirds]
                print(f"| {family} | {name} | {part} | {' | '.join(summary(chosen))} |", flush=True)


def summary(results):
    hits, precisions, truths, alarms = zip(*results, strict=True)
    ranking = [f"{np.mean(hits):.3f}", f"{np.mean(precisions):.3f}"]
    noisy = sum(raised[~truth].mean() > 0.05 for truth, raised in zip(truths, alarms, strict=True))
    truth, raised = np.concatenate(truths), np.concatenate(alarms)
    if not raised.any():  # a method without a threshold
        return [*ranking, "", "", ""]
    return [*ranking, f"{f1_score(truth, raised):.2f}", f"{raised[~truth].mean():.1%}", str(noisy)]


def healthy(shares=(0.1, 0.25, 0.5, 0.75)):
    """Alarms on SKAB's fault-free file, after a first share of it that is taken as normal."""
    path = Path(os.environ["PROSAR_DATA"], "anomaly/skab/anomaly-free__anomaly-free.csv")
    x = pd.read_csv(path, sep=";").iloc[:, 1:9].to_numpy()[None]
    print("| normal rows | later rows with an alarm |\n|---|---|")
    for normal in (int(share * x.shape[1]) for share in shares):
        raised = AnomalyDetector(ProSAR()).fit(x[:, :normal]).predict(x[:, normal:])
        print(f"| {normal:,} | {raised.mean():.1%} |")


def stationary(rng, rows):
    noise, steps = rng.normal(size=(rows, 4)), np.arange(rows)[:, None]
    return {
        "white noise": noise[:, :1],
        "red noise": lfilter([1], [1, -0.9], noise[:, :1], axis=0),
        "heavy tails": rng.standard_t(3, size=(rows, 1)),
        "counts": rng.poisson(2, size=(rows, 2)).astype(float),
        "a daily cycle": np.sin(steps * np.pi / 12) + 0.1 * noise[:, :1],
        "four mixed channels": noise @ rng.normal(size=(4, 4)) + np.sin(steps / 9),
    }


def alarms(seeds=range(100, 105), later=5000):
    """The share of later rows with an alarm, over the stated rate: the mean, and the worst draw."""
    print("| data | normal rows | at 0.05 | at 0.01 |\n" + "|---" * 4 + "|")
    for normal in (1000, 5000):
        ratios = {}
        for seed in seeds:
            for name, x in stationary(np.random.default_rng(seed), normal + later).items():
                fitted, new = (
                    AnomalyDetector(ProSAR()).fit(x[None, :normal]),
                    read(x[None, normal:]),
                )
                each = [
                    fitted.set_params(false_alarms=r).predict(new).mean() / r for r in (0.05, 0.01)
                ]
                ratios.setdefault(name, []).append(each)
        for name, values in ratios.items():
            cells = (f"{column.mean():.1f} ({column.max():.1f})" for column in np.transpose(values))
            print(f"| {name} | {normal:,} | {' | '.join(cells)} |")


def motifs(seeds=(2, 3)):
    """IoU of the planted steps with the listed occurrences, in 64 series or in them end to end.

    A motif that covers over half the steps is the background's cycle, and is left out.
    """
    print("| background | form | refined | cut | random spans |\n" + "|---" * 5 + "|")
    for background in BACKGROUNDS:
        for form, series in (("collection", 64), ("recording", 1)):
            scores = []
            for seed in seeds:
                x, _, truth = planted(background, seed=seed)
                x, truth = x.reshape(series, -1, 1), truth.reshape(series, -1)
                masks = np.zeros((2, *truth.shape), dtype=bool)
                for mask, refine in zip(masks, (True, False), strict=True):
                    found = find_motifs(x, top=10, refine=refine)
                    covered = (found.end - found.start + 1).groupby(found.motif).transform("sum")
                    for place in found[covered <= truth.size / 2].itertuples():
                        mask[place.series, place.start : place.end + 1] = True
                scores.append([iou(mask, truth) for mask in (*masks, np.roll(truth, 4321))])
            print(
                f"| {background} | {form} | "
                + " | ".join(f"{s:.2f}" for s in np.mean(scores, 0))
                + " |"
            )


def speed():
    against_stumpy()
    against_inspect()


def against_inspect(rows=500_000):
    """The whole command, fitting included, over `prosar data inspect` on the same file."""
    with tempfile.TemporaryDirectory() as name:
        write_files(folder := Path(name), rows)
        inspect = min(time_commands(folder, "data inspect plant.csv").seconds for _ in range(2))
        command = time_commands(folder, "anomalies plant.csv --out scores.csv").seconds
    print(
        f"anomalies: {command:.1f} s on {rows:,} rows, {command / inspect:.1f} times data inspect"
    )


def against_stumpy(rows=100_000, length=100):
    """CPU seconds to score a series against its first third, stumpy at one length and compiled."""
    from stumpy import stump

    x = np.sin(np.arange(rows) * 2 * np.pi / length) + np.random.default_rng(0).normal(0, 0.1, rows)
    normal, later = x[: rows // 3], x[rows // 3 :]
    stump(later[:1000], length, normal[:1000], ignore_trivial=False)
    for name, call in {
        "prosar": lambda: (
            AnomalyDetector(ProSAR()).fit(normal[None, :, None]).score(later[None, :, None])
        ),
        "stumpy": lambda: stump(later, length, normal, ignore_trivial=False),
    }.items():
        start = time.process_time()
        call()
        print(f"{name}: {time.process_time() - start:.1f} CPU seconds on {rows:,} rows")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parts = {
        part.__name__: part for part in (anomalies, healthy, alarms, motifs, explanations, speed)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
        print(flush=True)
