"""From single results to means over horizons, seeds and datasets, and to ranks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev

import pandas as pd
import scipy

from prosar_eval.data import BENCHMARKS, NINE
from prosar_eval.protocols.results import METHODS, Result

Scores = dict[str, dict[int | None, float]]
"""One method's figures, by dataset and then by seed."""
DIGITS = 3
"""The precision of the published figures."""


def by_seed(results: Iterable[Result], method: str, metric: str) -> Scores:
    """Each dataset's and seed's mean over the horizons. Of repeated rows, the last counts."""
    values: dict[tuple[str, int | None], dict[int | None, float]] = defaultdict(dict)
    for row in results:
        if (row.method, row.metric) == (method, metric):
            values[row.dataset, row.seed][row.horizon] = row.value
    scores: Scores = defaultdict(dict)
    for (dataset, seed), horizons in values.items():
        scores[dataset][seed] = fmean(horizons.values())
    return dict(scores)


def mean_by_seed(scores: Scores, datasets: Sequence[str]) -> list[float]:
    """The mean over `datasets` for each seed that all have; none if a dataset is missing."""
    if not set(datasets) <= set(scores):
        return []
    seeds = set.intersection(*(set(scores[dataset]) for dataset in datasets))
    return [fmean(scores[dataset][seed] for dataset in datasets) for seed in seeds]


def dataset_groups(datasets: Sequence[str], shared: Sequence[str]) -> dict[str, Sequence[str]]:
    """The means worth giving: over the nine, and over the `shared` part of `datasets`."""
    groups: dict[str, Sequence[str]] = {}
    if set(NINE) <= set(datasets):
        groups["mean of the nine"] = NINE
    if len(shared) > 1 and (not groups or set(shared) != set(NINE)):
        groups[f"mean of {'all' if shared == datasets else 'the published'} {len(shared)}"] = shared
    return groups


def as_loss(value: float, metric: str) -> float:
    """The figure with the sign that makes lower better."""
    return -value if metric == "accuracy" else value


def compare(
    ours: Mapping[int | None, float],
    theirs: Mapping[int | None, float],
    metric: str,
    *,
    tested: int | None = None,
) -> tuple[float, float | None]:
    """How much better `ours` is than `theirs`, both by seed, and the 95% margin of that gain.

    The margin holds the spread between seeds (Student's t, paired by seed) and, for accuracies on
    `tested` series, the luck of drawing those (Agresti and Caffo). With neither it is None.
    """
    means = fmean(ours.values()), fmean(theirs.values())
    gains = [as_loss(theirs.get(seed, means[1]) - value, metric) for seed, value in ours.items()]
    margins = []
    if (seeds := len(gains)) > 1:
        margins.append(scipy.stats.t.ppf(0.975, seeds - 1) * stdev(gains) / math.sqrt(seeds))
    if metric == "accuracy" and tested:
        shares = [(mean * tested + 1) / (tested + 2) for mean in means]
        margins += [1.96 * math.sqrt(p * (1 - p) / (tested + 2)) for p in shares]
    return as_loss(means[1] - means[0], metric), math.hypot(*margins) if margins else None


def average_ranks(
    methods: Mapping[str, Scores], datasets: Sequence[str], metric: str
) -> dict[str, float]:
    """The mean rank over `datasets`, from 1 for the best, of each method that has them all.

    Figures are rounded as the published ones are, so that an equal score is a tie.
    """
    table = {
        name: [as_loss(round(fmean(scores[d].values()), DIGITS), metric) for d in datasets]
        for name, scores in methods.items()
        if set(datasets) <= set(scores)
    }
    return dict(zip(table, pd.DataFrame(table).rank(axis=1).mean().tolist(), strict=True))


def by_setting(results: Iterable[Result]) -> dict[str | None, list[Result]]:
    """Univariate, multivariate and classification results, as far as there are any."""
    settings: dict[str | None, list[Result]] = {"univariate": [], "multivariate": [], None: []}
    for row in results:
        settings.setdefault(row.setting, []).append(row)
    return {setting: rows for setting, rows in settings.items() if rows}


def methods_of(results: Iterable[Result]) -> list[str]:
    """Ours first, then the controls, the baselines and any others."""
    found = {row.method for row in results}
    return [method for method in METHODS if method in found] + sorted(found - set(METHODS))


def metrics_of(results: Iterable[Result]) -> list[str]:
    """The one by which settings are chosen first."""
    return sorted({row.metric for row in results}, key=lambda metric: (metric != "mse", metric))


def in_order(datasets: set[str]) -> list[str]:
    """The benchmarks in the paper's order, and then the others."""
    return [name for name in BENCHMARKS if name in datasets] + sorted(datasets - set(BENCHMARKS))
