"""Results as tables of text, for the terminal, the report and the docs alike."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from statistics import fmean, stdev
from typing import Any

import pandas as pd

from prosar_cli.experiments.records import FULL, Record, current
from prosar_cli.output.terminal import Table
from prosar_eval import Result, make_demo, published
from prosar_eval.protocols import summary
from prosar_eval.protocols.results import PROBES, TRAINED, UNTRAINED
from prosar_eval.protocols.segments import segment_overlap
from prosar_eval.protocols.summary import DIGITS, NO_SEED, seed_means

_PAPER = "ProSAR"
_PUBLISHED_NOTE = "* marks figures published in the ProSAR paper; they were not measured here."
_SETTINGS = ("univariate", "multivariate", "")  # classification has none


def spread(values: Iterable[float]) -> str:
    """The mean; for several seeds also their standard deviation and their number."""
    seeds = [value for value in values if pd.notna(value)]
    if len(seeds) < 2:
        return f"{seeds[0]:.{DIGITS}f}" if seeds else ""
    return f"{fmean(seeds):.{DIGITS}f} ± {stdev(seeds):.{DIGITS}f} ({len(seeds)})"


def dataset_table(results: Sequence[Result], *, with_published: bool = False) -> Table:
    """One dataset and setting: a row a method, with the error at each horizon."""
    dataset, setting = results[0].dataset, results[0].setting
    frame = summary.to_frame(results)
    metrics = summary.metrics_in_order(frame.metric)
    overall = seed_means(frame, ["method", "metric"]).apply(spread).unstack()[metrics]
    forecasts = frame[(frame.metric == metrics[0]) & (frame.horizon > 0)]
    horizons = forecasts.pivot_table("value", index="method", columns="horizon")
    cells = overall.join(horizons.map(lambda mean: spread([mean])).add_prefix(f"{metrics[0]} "))

    methods = summary.methods_in_order(frame.method)
    paper = {metric: published(dataset, setting, metric).get(_PAPER) for metric in metrics}
    if with_published and any(paper.values()) and "probe" in methods:
        name = "probe, as published for ProSAR"
        cells.loc[name] = {metric: spread([value]) for metric, value in paper.items() if value}
        methods.insert(methods.index("probe") + 1, name)
    return _table(_title(dataset, setting), "method", cells.loc[methods], _legend(frame))


def comparison_tables(records: list[Record], *, with_published: bool) -> list[Table]:
    """For each setting and metric all methods, and then the probes among the paper's figures."""
    tables = []
    for setting, frame in _by_setting(records):
        notes = _legend(frame)
        for metric in summary.metrics_in_order(frame.metric):
            title, scored = _task(setting, metric), frame[frame.metric == metric]
            tables.append(_by_dataset(title, metric, _by_method(scored), notes))
            # The paper's figures are of its probe, so other methods do not stand beside them.
            comparable = scored[scored.published & (scored.method == "probe")]
            paper = _published_scores(comparable.dataset, setting, metric)
            if with_published and not paper.empty:
                means = _by_method(scored[scored.method.isin(PROBES)]).join(paper, how="outer")
                title += ", under the paper's protocol"
                shared = paper.index.unique("dataset")
                tables.append(_by_dataset(title, metric, means, [*notes, _PUBLISHED_NOTE], shared))
    return tables + _chosen_tables(records)


def variant_tables(records: list[Record]) -> list[Table]:
    """Variants beside the full method: their means, and each dataset's figures if several."""
    tables = []
    names = list(dict.fromkeys([FULL, *(r.variant or FULL for r in records), "untrained"]))
    for setting, frame in _by_setting(records):
        datasets = summary.datasets_in_order(frame.dataset[frame.variant != FULL])
        if not datasets:
            continue
        frame = frame[frame.dataset.isin(datasets)]
        scores = {}
        for method, control in zip(TRAINED, UNTRAINED, strict=True):
            trained = frame[frame.method == method]
            untrained = frame[frame.method == control].assign(variant="untrained")
            both = pd.concat([trained, untrained])
            for metric in summary.metrics_in_order(trained.metric):
                means = seed_means(both[both.metric == metric], "variant")
                scores[method, metric] = means.filter(names)
        cells = pd.DataFrame(
            {
                f"{method} {metric}": summary.mean_over(means, datasets).apply(spread)
                for (method, metric), means in scores.items()
            }
        ).filter(names, axis="index")
        subject = datasets[0] if len(datasets) == 1 else f"mean of {len(datasets)} datasets"
        title = f"Variants: {_title(subject, setting)}"
        tables.append(_table(title, "variant", cells, _legend(frame)))
        if len(datasets) > 1:
            for (method, metric), means in scores.items():
                title = f"{_task(setting, metric)} of {method}, by variant"
                tables.append(_by_dataset(title, metric, means, []))
    return tables


def overlap_table(models: Sequence[Any], split: str) -> Table:
    """Each model's segments of `demo` against its true motifs."""
    demo = make_demo()
    data, truth = (demo.test, demo.test_mask) if split == "test" else (demo.train, demo.train_mask)
    overlaps = [segment_overlap(model.segment(data).mask, truth) for model in models]
    found, chance = zip(*overlaps, strict=True)
    rows = [["segments", spread(found)], ["random masks of the same size", spread(chance)]]
    return Table("Overlap with the true motifs", ["mask", "IoU"], rows)


def caveats(records: Sequence[Record]) -> list[str]:
    """What must be said beside these results: of their data, and of what their probes saw."""
    notes = list(dict.fromkeys(caveat for record in records for caveat in record.caveats))
    models: dict[tuple[str, bool], set[str]] = {}
    for record in records:
        if record.fixed_features is not None:
            task = "classification" if record.rows[0].setting is None else "forecasting"
            name = record.model or record.variant or _PAPER
            models.setdefault((task, record.fixed_features), set()).add(name)
    for (task, fixed_features), names in sorted(models.items()):
        mixed = (task, not fixed_features) in models
        whose = f" for {'; '.join(sorted(names))}" if mixed else ""
        what = (
            "the encoder together with fixed features, such as random convolutions; "
            "--set patterns.features=0 leaves those out"
            if fixed_features
            else "the encoder alone"
        )
        notes.append(f"In {task}{whose}, the probe scores {what}.")
    return notes


def _by_setting(records: list[Record]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The results of each setting, with their records' `model`, `variant` and `published`."""
    frames = [
        summary.to_frame(record.rows).assign(
            model=record.model or "", variant=record.variant or FULL, published=record.published
        )
        for record in current(records)
    ]
    if not frames:
        return
    frame = pd.concat(frames, ignore_index=True)
    frame = frame.drop_duplicates(frame.columns.drop("value"), keep="last")
    for setting in dict.fromkeys([*_SETTINGS, *frame.setting]):
        if (rows := frame.setting == setting).any():
            yield setting, frame[rows]


def _by_method(frame: pd.DataFrame) -> pd.DataFrame:
    """`seed_means` with a column a method. Those of a user's own model follow, under its name."""
    means = seed_means(frame, ["model", "method"])
    methods = summary.methods_in_order(frame.method)
    columns = [pair for pair in product(sorted(set(frame.model)), methods) if pair in means]
    names = [f"{model} {method}".strip() for model, method in columns]
    return means[columns].set_axis(names, axis="columns")


def _published_scores(datasets: Iterable[str], setting: str, metric: str) -> pd.DataFrame:
    """The paper's figures, in the form of `seed_means`."""
    names = sorted(set(datasets))
    index = pd.MultiIndex.from_product([names, [NO_SEED]], names=["dataset", "seed"])
    figures = pd.DataFrame([published(name, setting, metric) for name in names], index=index)
    return figures.dropna(how="all").add_suffix("*")


def _by_dataset(
    title: str, metric: str, means: pd.DataFrame, notes: list[str], shared: Iterable[str] = ()
) -> Table:
    """A row a dataset, then means and ranks over the `shared` datasets: by default, all."""
    datasets = summary.datasets_in_order(means.index.unique("dataset"))
    shared = summary.datasets_in_order(shared) or datasets
    cells = means.groupby("dataset").agg(spread).loc[datasets]
    for name, group in summary.dataset_groups(datasets, shared).items():
        cells.loc[name] = summary.mean_over(means, group).apply(spread)
    scores = {name: summary.as_scores(means[name]) for name in means.columns}
    ranks = summary.average_ranks(scores, shared, metric)
    if len(ranks) > 1:
        cells.loc["average rank"] = {name: f"{rank:.2f}" for name, rank in ranks.items()}
    return _table(title, "dataset", cells, notes)


def _chosen_tables(records: list[Record]) -> list[Table]:
    """The settings that tuning chose, if it changed any."""
    chosen = {
        _title(record.rows[0].dataset, record.rows[0].setting, record.model): record.chosen
        for record in records
        if record.tuned
    }
    cells = pd.DataFrame(list(chosen.values()), index=list(chosen)).sort_index()
    if cells.empty:
        return []
    notes = ["A blank row keeps the untuned settings."]
    return [_table("Settings chosen by validation", "dataset", cells, notes)]


def _table(title: str, corner: str, cells: pd.DataFrame, notes: list[str]) -> Table:
    rows = [list(row) for row in cells.fillna("").itertuples()]
    return Table(title, [corner, *cells.columns], rows, notes)


def _title(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _task(setting: str, metric: str) -> str:
    return f"Forecasting, {setting}: {metric}" if setting else f"Classification: {metric}"


def _legend(frame: pd.DataFrame) -> list[str]:
    several = len(set(frame.seed) - {NO_SEED}) > 1
    notes = [
        "Mean ± standard deviation (number of seeds); a bare figure is one seed or needs none."
        if several
        else "One seed."
    ]
    if (frame.horizon > 0).any():
        notes.append(
            "Errors are averaged over the horizons; mse and mae are of standardised values."
        )
    return notes
