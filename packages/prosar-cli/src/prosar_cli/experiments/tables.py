"""Result rows as tables of text, for the terminal, the report and the docs alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from prosar_cli.experiments.records import FULL, Record, rows_of
from prosar_cli.output.terminal import Table
from prosar_eval import Result, make_demo, published
from prosar_eval.protocols import summary
from prosar_eval.protocols.results import PROBES, TRAINED, UNTRAINED
from prosar_eval.protocols.segments import segment_overlap
from prosar_eval.protocols.summary import DIGITS, Scores, by_seed, mean_by_seed

_PAPER = "ProSAR"
_PUBLISHED_NOTE = "* marks figures published in the ProSAR paper; they were not measured here."


def spread(values: Iterable[float]) -> str:
    """The mean; for several seeds also their standard deviation and their number."""
    seeds = list(values)
    if len(seeds) < 2:
        return f"{seeds[0]:.{DIGITS}f}" if seeds else ""
    return f"{fmean(seeds):.{DIGITS}f} ± {stdev(seeds):.{DIGITS}f} ({len(seeds)})"


def dataset_table(results: Sequence[Result], *, with_published: bool = False) -> Table:
    """One dataset and setting: a row a method, with the error at each horizon."""
    dataset, setting = results[0].dataset, results[0].setting
    metrics = summary.metrics_of(results)
    horizons = sorted({row.horizon for row in results if row.horizon is not None})

    def at(method: str, horizon: int) -> str:
        rows = [row for row in results if row.horizon == horizon]
        seeds = by_seed(rows, method, metrics[0]).get(dataset)
        return spread([fmean(seeds.values())]) if seeds else ""

    rows = [
        [
            method,
            *(spread(by_seed(results, method, m).get(dataset, {}).values()) for m in metrics),
            *(at(method, horizon) for horizon in horizons),
        ]
        for method in summary.methods_of(results)
    ]
    paper = [published(dataset, setting, metric).get(_PAPER) for metric in metrics]
    if with_published and any(paper) and "probe" in (methods := [row[0] for row in rows]):
        figures = ["" if value is None else spread([value]) for value in paper]
        name = "probe, as published"
        rows.insert(methods.index("probe") + 1, [name, *figures, *[""] * len(horizons)])
    header = ["method", *metrics, *(f"{metrics[0]} {horizon}" for horizon in horizons)]
    return Table(_title(dataset, setting), header, rows, _legend(results))


def comparison_tables(records: list[Record], *, with_published: bool) -> list[Table]:
    """For each setting and metric our methods, and then our probe among the paper's figures."""
    tables = []
    comparable = {row.dataset for r in records if r.published and with_published for row in r.rows}
    for setting, results in summary.by_setting(rows_of(records)).items():
        for metric in summary.metrics_of(results):
            columns = {
                method: by_seed(results, method, metric) for method in summary.methods_of(results)
            }
            title, notes = _task(setting, metric), _legend(results)
            tables.append(_grid(title, metric, columns, {}, notes))
            # The paper's figures are of its probe, so our own heads do not stand beside them.
            paper: dict[str, Scores] = defaultdict(dict)
            for dataset in sorted(comparable & set(columns.get("probe", ()))):
                for method, value in published(dataset, setting, metric).items():
                    paper[f"{method}*"][dataset] = {None: value}
            if paper:
                probes = {method: columns[method] for method in columns if method in PROBES}
                title += ", under the paper's protocol"
                tables.append(_grid(title, metric, probes, paper, [*notes, _PUBLISHED_NOTE]))
    return tables + _chosen_tables(records)


def _chosen_tables(records: list[Record]) -> list[Table]:
    """The settings that tuning chose, if it changed any."""
    chosen = {_title(r.rows[0].dataset, r.rows[0].setting): r.chosen for r in records if r.tuned}
    keys = list(dict.fromkeys(key for settings in chosen.values() for key in settings))
    rows = [[name, *(chosen[name].get(key, "") for key in keys)] for name in sorted(chosen)]
    notes = ["A blank row keeps the untuned settings."]
    return [Table("Settings chosen by validation", ["dataset", *keys], rows, notes)] if keys else []


def variant_tables(records: list[Record]) -> list[Table]:
    """Variants beside the full method: their means, and each dataset's figures if several."""
    tables = []
    for setting, everything in summary.by_setting(rows_of(records)).items():
        variants: dict[str, list[Result]] = {FULL: []}
        for record in records:
            rows = [row for row in record.rows if row.setting == setting]
            variants.setdefault(record.variant or FULL, []).extend(rows)
        datasets = summary.in_order(
            {r.dataset for v in variants.keys() - {FULL} for r in variants[v]}
        )
        if not datasets:
            continue
        everything = [row for row in everything if row.dataset in datasets]
        scores: dict[tuple[str, str], dict[str, Scores]] = {}
        for method, control in zip(TRAINED, UNTRAINED, strict=True):
            for metric in (
                summary.metrics_of(everything) if method in summary.methods_of(everything) else ()
            ):
                columns = {name: by_seed(rows, method, metric) for name, rows in variants.items()}
                columns["untrained"] = by_seed(variants[FULL], control, metric)
                scores[method, metric] = {
                    name: kept
                    for name, column in columns.items()
                    if (kept := {d: column[d] for d in datasets if d in column})
                }
        names = dict.fromkeys(name for columns in scores.values() for name in columns)
        cells = [
            [
                name,
                *(
                    spread(mean_by_seed(columns.get(name, {}), datasets))
                    for columns in scores.values()
                ),
            ]
            for name in names
        ]
        subject = datasets[0] if len(datasets) == 1 else f"mean of {len(datasets)} datasets"
        header = ["variant", *(" ".join(key) for key in scores)]
        tables.append(
            Table(f"Variants: {_title(subject, setting)}", header, cells, _legend(everything))
        )
        if len(datasets) > 1:
            tables += [
                _grid(f"{_task(setting, metric)} of {method}, by variant", metric, columns, {}, [])
                for (method, metric), columns in scores.items()
            ]
    return tables


def overlap_table(models: Sequence[Any], split: str) -> Table:
    """Each model's segments of `demo` against its true motifs."""
    demo = make_demo()
    data, truth = (demo.test, demo.test_mask) if split == "test" else (demo.train, demo.train_mask)
    found, chance = zip(
        *(segment_overlap(m.segment(data).mask, truth) for m in models), strict=True
    )
    rows = [["segments", spread(found)], ["random masks of the same size", spread(chance)]]
    return Table("Overlap with the true motifs", ["mask", "IoU"], rows)


def caveats(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(caveat for record in records for caveat in record.caveats))


def _grid(
    title: str,
    metric: str,
    ours: Mapping[str, Scores],
    paper: Mapping[str, Scores],
    notes: list[str],
) -> Table:
    columns = {name: column for name, column in {**ours, **paper}.items() if column}
    datasets = summary.in_order({dataset for column in columns.values() for dataset in column})
    rows = [[d, *(spread(c.get(d, {}).values()) for c in columns.values())] for d in datasets]
    # Means and ranks compare only over the same datasets: the paper's, where it has any.
    shared = [d for d in datasets if any(d in column for column in paper.values())] or datasets
    groups = summary.dataset_groups(datasets, shared)
    rows += [
        [name, *(spread(mean_by_seed(c, group)) for c in columns.values())]
        for name, group in groups.items()
    ]

    if len(ranks := summary.average_ranks(columns, shared, metric)) > 1:
        rows.append(["average rank", *(f"{ranks[n]:.2f}" if n in ranks else "" for n in columns)])
    return Table(title, ["dataset", *columns], rows, notes)


def _title(subject: str, setting: str | None) -> str:
    return subject if setting is None else f"{subject}, {setting}"


def _task(setting: str | None, metric: str) -> str:
    return f"{'Classification' if setting is None else f'Forecasting, {setting}'}: {metric}"


def _legend(results: Sequence[Result]) -> list[str]:
    several = len({row.seed for row in results} - {None}) > 1
    notes = [
        "Mean ± standard deviation (number of seeds); a bare figure is one seed or needs none."
        if several
        else "One seed."
    ]
    if any(row.horizon is not None for row in results):
        notes.append(
            "Errors are averaged over the horizons; mse and mae are of standardised values."
        )
    return notes
