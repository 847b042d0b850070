"""Result rows as tables of text, for the terminal, the report and the docs alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev

from scipy.stats import rankdata

from prosar_cli.experiments.records import FULL, Record, rows_of
from prosar_cli.output.terminal import Table
from prosar_cli.runs.prepared import BASELINES, TRAINED, UNTRAINED
from prosar_eval import BENCHMARKS, NINE, Result, published

BySeed = dict[int | None, float]
Column = dict[str, BySeed]  # by dataset

_PAPER = "ProSAR"
_DIGITS = 3
_PUBLISHED_NOTE = "* marks figures published in the ProSAR paper; they were not measured here."


def by_seed(results: Iterable[Result], method: str, metric: str) -> Column:
    """Each dataset's and seed's mean over the horizons. Of repeated rows, the last counts."""
    values: dict[tuple[str, int | None], dict[int | None, float]] = defaultdict(dict)
    for row in results:
        if (row.method, row.metric) == (method, metric):
            values[row.dataset, row.seed][row.horizon] = row.value
    column: Column = defaultdict(dict)
    for (dataset, seed), horizons in values.items():
        column[dataset][seed] = fmean(horizons.values())
    return dict(column)


def spread(values: Iterable[float]) -> str:
    """The mean; for several seeds also their standard deviation and their number."""
    seeds = list(values)
    if len(seeds) < 2:
        return f"{seeds[0]:.{_DIGITS}f}" if seeds else ""
    return f"{fmean(seeds):.{_DIGITS}f} ± {stdev(seeds):.{_DIGITS}f} ({len(seeds)})"


def dataset_table(results: Sequence[Result], *, with_published: bool = False) -> Table:
    """One dataset and setting: a row a method, with the error at each horizon."""
    dataset, setting = results[0].dataset, results[0].setting
    metrics = _metrics(results)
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
        for method in _methods(results)
    ]
    paper = [published(dataset, setting, m).get(_PAPER) for m in metrics] if with_published else []
    if any(paper):
        figures = ["" if value is None else spread([value]) for value in paper]
        rows.append([f"{_PAPER} (published)", *figures, *[""] * len(horizons)])
    header = ["method", *metrics, *(f"{metrics[0]} {horizon}" for horizon in horizons)]
    return Table(_title(dataset, setting), header, rows, _legend(results))


def comparison_tables(records: list[Record], *, with_published: bool) -> list[Table]:
    """The paper's tables with our columns: one a setting and metric, a row a dataset."""
    tables = []
    comparable = {row.dataset for r in records if r.published and with_published for row in r.rows}
    for setting, results in _by_setting(rows_of(records)).items():
        for metric in _metrics(results):
            columns = {method: by_seed(results, method, metric) for method in _methods(results)}
            paper: dict[str, Column] = defaultdict(dict)
            for dataset in sorted(comparable & {row.dataset for row in results}):
                for method, value in published(dataset, setting, metric).items():
                    paper[f"{method}*"][dataset] = {None: value}
            notes = [*_legend(results), *([_PUBLISHED_NOTE] if paper else [])]
            tables.append(_grid(_task(setting, metric), metric, columns, paper, notes))
    return tables


def variant_tables(records: list[Record]) -> list[Table]:
    """Variants beside the full method: their means, and each dataset's figures if several."""
    tables = []
    for setting, everything in _by_setting(rows_of(records)).items():
        variants: dict[str, list[Result]] = {FULL: []}
        for record in records:
            rows = [row for row in record.rows if row.setting == setting]
            variants.setdefault(record.variant or FULL, []).extend(rows)
        datasets = _ordered({r.dataset for v in variants.keys() - {FULL} for r in variants[v]})
        if not datasets:
            continue
        everything = [row for row in everything if row.dataset in datasets]
        scores: dict[tuple[str, str], dict[str, Column]] = {}
        for method, control in zip(TRAINED, UNTRAINED, strict=True):
            for metric in _metrics(everything) if method in _methods(everything) else ():
                columns = {name: by_seed(rows, method, metric) for name, rows in variants.items()}
                columns["untrained"] = by_seed(variants[FULL], control, metric)
                scores[method, metric] = {
                    name: kept
                    for name, column in columns.items()
                    if (kept := {d: column[d] for d in datasets if d in column})
                }
        names = dict.fromkeys(name for columns in scores.values() for name in columns)
        cells = [
            [name, *(_mean(columns.get(name, {}), datasets) for columns in scores.values())]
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


def caveats(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(caveat for record in records for caveat in record.caveats))


def _grid(
    title: str,
    metric: str,
    ours: Mapping[str, Column],
    paper: Mapping[str, Column],
    notes: list[str],
) -> Table:
    columns = {name: column for name, column in {**ours, **paper}.items() if column}
    datasets = _ordered({dataset for column in columns.values() for dataset in column})
    rows = [[d, *(spread(c.get(d, {}).values()) for c in columns.values())] for d in datasets]
    # Means and ranks compare only over the same datasets: the paper's, where it has any.
    shared = [d for d in datasets if any(d in column for column in paper.values())] or datasets
    groups = {"mean of the nine": list(NINE)} if set(NINE) <= set(datasets) else {}
    if len(shared) > 1 and (not groups or set(shared) != set(NINE)):
        groups[f"mean of {'all' if shared == datasets else 'the published'} {len(shared)}"] = shared
    rows += [[name, *(_mean(c, group) for c in columns.values())] for name, group in groups.items()]

    whole = [name for name, column in columns.items() if set(shared) <= set(column)]
    if len(whole) > 1:
        sign = -1 if metric == "accuracy" else 1
        # Rounded as the published figures are, so that an equal score is a tie.
        scores = [
            [sign * round(fmean(columns[name][d].values()), _DIGITS) for name in whole]
            for d in shared
        ]
        ranks = dict(zip(whole, rankdata(scores, axis=1).mean(axis=0), strict=True))
        rows.append(["average rank", *(f"{ranks[n]:.2f}" if n in ranks else "" for n in columns)])
    return Table(title, ["dataset", *columns], rows, notes)


def _mean(column: Column, datasets: Sequence[str]) -> str:
    """Over `datasets`, with the spread of the seeds that all have; blank if one is missing."""
    if not set(datasets) <= set(column):
        return ""
    seeds = set.intersection(*(set(column[dataset]) for dataset in datasets))
    return spread(fmean(column[dataset][seed] for dataset in datasets) for seed in seeds)


def _by_setting(results: Iterable[Result]) -> dict[str | None, list[Result]]:
    settings: dict[str | None, list[Result]] = {"univariate": [], "multivariate": [], None: []}
    for row in results:
        settings.setdefault(row.setting, []).append(row)
    return {setting: rows for setting, rows in settings.items() if rows}


def _methods(results: Iterable[Result]) -> list[str]:
    found, known = {row.method for row in results}, (*TRAINED, *UNTRAINED, *BASELINES)
    return [method for method in known if method in found] + sorted(found - set(known))


def _metrics(results: Iterable[Result]) -> list[str]:
    return sorted({row.metric for row in results}, key=lambda metric: (metric != "mse", metric))


def _ordered(datasets: set[str]) -> list[str]:
    return [name for name in BENCHMARKS if name in datasets] + sorted(datasets - set(BENCHMARKS))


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
        notes.append("Errors are of standardised values, averaged over the horizons.")
    return notes
