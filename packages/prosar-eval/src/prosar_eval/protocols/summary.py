"""From single results to means over horizons, seeds and datasets, and to ranks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from statistics import fmean, stdev

import pandas as pd
import scipy

from prosar_eval.data import BENCHMARKS, NINE
from prosar_eval.protocols.results import METHODS, Result

Scores = dict[str, dict[int | None, float]]
"""One method's figures, by dataset and then by seed."""
DIGITS = 3
"""The precision of the published figures."""
NO_SEED = -1
_HIGHER_IS_BETTER = ("accuracy", "macro-f1")
_CONFIDENCE = 0.95


def to_frame(results: Iterable[Result]) -> pd.DataFrame:
    """A row a result. Of repeated results, the last counts.

    pandas drops missing keys in grouping, so a missing setting becomes "", a missing seed
    `NO_SEED`, and a missing horizon 0.
    """
    columns = [field.name for field in fields(Result)]
    frame = pd.DataFrame(map(vars, results), columns=columns)
    frame = frame.astype({"setting": "str", "seed": "Int64", "horizon": "Int64", "value": float})
    frame = frame.fillna({"setting": "", "seed": NO_SEED, "horizon": 0})
    return frame.drop_duplicates(frame.columns.drop("value"), keep="last")


def seed_means(frame: pd.DataFrame, columns: str | list[str]) -> pd.DataFrame:
    """Pivot a frame of results to a row a dataset and seed, with the means over the horizons."""
    return frame.pivot_table("value", index=["dataset", "seed"], columns=columns)


def as_scores(means: pd.Series) -> Scores:
    """One column of `seed_means`."""
    scores: Scores = {}
    for dataset, seed, value in means.dropna().reset_index().itertuples(index=False):
        scores.setdefault(dataset, {})[None if seed == NO_SEED else seed] = value
    return scores


def by_seed(results: Iterable[Result], method: str, metric: str) -> Scores:
    """Each dataset's and seed's mean over the horizons. Of repeated rows, the last counts."""
    chosen = [row for row in results if (row.method, row.metric) == (method, metric)]
    return as_scores(seed_means(to_frame(chosen), "method")[method]) if chosen else {}


def mean_over(means: pd.DataFrame, datasets: Sequence[str]) -> pd.DataFrame:
    """From `seed_means` to a row a seed. A column that lacks one of `datasets` gets NaN."""
    seeds = means[means.index.isin(datasets, level="dataset")].groupby("seed")
    return seeds.mean().where(seeds.count() == len(datasets))


def dataset_groups(datasets: Sequence[str], shared: Sequence[str]) -> dict[str, Sequence[str]]:
    """The means worth giving: over the nine, and over the `shared` part of `datasets`."""
    groups: dict[str, Sequence[str]] = {}
    if set(NINE) <= set(datasets):
        groups["mean of the nine"] = NINE
    if len(shared) > 1 and (not groups or set(shared) != set(NINE)):
        which = "all" if shared == datasets else "the published"
        groups[f"mean of {which} {len(shared)}"] = shared
    return groups


def as_loss(value: float, metric: str) -> float:
    """The figure with the sign that makes lower better."""
    return -value if metric in _HIGHER_IS_BETTER else value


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
    our_mean, their_mean = fmean(ours.values()), fmean(theirs.values())
    gains = [as_loss(theirs.get(seed, their_mean) - value, metric) for seed, value in ours.items()]
    quantile = (1 + _CONFIDENCE) / 2
    margins = []
    if (seeds := len(gains)) > 1:
        margins.append(scipy.stats.t.ppf(quantile, seeds - 1) * stdev(gains) / math.sqrt(seeds))
    if metric == "accuracy" and tested:
        for accuracy in (our_mean, their_mean):
            adjusted = (accuracy * tested + 1) / (tested + 2)  # one more hit, and one more miss
            variance = adjusted * (1 - adjusted) / (tested + 2)
            margins.append(scipy.special.ndtri(quantile) * math.sqrt(variance))
    return as_loss(their_mean - our_mean, metric), math.hypot(*margins) if margins else None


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


def methods_in_order(methods: Iterable[str]) -> list[str]:
    """Ours first, then the controls, the baselines and any others."""
    found = set(methods)
    return [method for method in METHODS if method in found] + sorted(found - set(METHODS))


def metrics_in_order(metrics: Iterable[str]) -> list[str]:
    """The one by which settings are chosen first."""
    return sorted(set(metrics), key=lambda metric: (metric != "mse", metric))


def datasets_in_order(datasets: Iterable[str]) -> list[str]:
    """The benchmarks in the paper's order, and then the others."""
    found = set(datasets)
    return [name for name in BENCHMARKS if name in found] + sorted(found - set(BENCHMARKS))
