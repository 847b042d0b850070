"""What the report says in words and tables about the data, the training and the settings."""

from collections import Counter
from pathlib import Path

import numpy as np

from prosar_cli.figures.choices import channel_names, spell_time
from prosar_cli.figures.sample import percent
from prosar_cli.figures.style import short
from prosar_cli.output.terminal import Table
from prosar_cli.runs import Run
from prosar_eval import Dataset, Source
from prosar_models import ProSAR, check_settings

Facts = dict[str, str]

# The page lists no more than a reader would scan.
_MAX_CHANNELS = 30
_MAX_LABELS = 20
# A sample this large gives medians and shares to the digits shown, without reading a huge file.
_MAX_ROWS = 200_000
# Embeddings on one line have an effective rank of 1, and those that fill a plane 2.
_COLLAPSED_RANK = 1.5
_HOLDOUTS = {
    "test": "the test data",
    "backtest": "the last rows, to backtest on",
    "none": "nothing",
}


def data_facts(run: Run, source: Source) -> Facts:
    data = source.train
    shortest, longest = data.lengths.min(), data.lengths.max()
    test = "" if source.test is None else f" to train on, {len(source.test):,} to test on"
    facts = {
        "Source": Path(run.data.source).name,  # a page gets passed on, and a path is private
        "Series": f"{len(data):,}{test}",
        "Steps": f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}",
        "Channels": f"{data.values.shape[2]:,}",
    }
    if run.columns is not None and len(run.columns) < data.values.shape[2]:
        facts["Channels"] += f"; the model takes {', '.join(map(short, run.columns))}"
    if data.times is not None:
        first, last = min(t[0] for t in data.times), max(t[-1] for t in data.times)
        zone = f" ({first.tz})" if getattr(first, "tz", None) else ""
        facts["Time"] = f"{spell_time(first)} to {spell_time(last)}{zone}"
        facts["Frequency"] = str(data.frequency)
    if data.labels is not None:
        counts = Counter(data.labels.tolist())
        listed = [f"{short(k) or 'no label'} ({n:,})" for k, n in counts.most_common(_MAX_LABELS)]
        more = f" and {len(counts) - len(listed):,} more" if len(counts) > len(listed) else ""
        facts["Labels (series)"] = ", ".join(listed) + more
    if options := run.data.read_options:
        facts["Read with"] = ", ".join(f"{key}={value}" for key, value in options.items())
    return facts


def channel_table(data: Dataset) -> Table:
    """Each channel's range and gaps, from a bounded sample of the steps."""
    names, ends = channel_names(data), data.lengths.cumsum()
    total = int(ends[-1])
    steps = np.sort(np.random.default_rng(0).choice(total, min(total, _MAX_ROWS), replace=False))
    series = np.searchsorted(ends, steps, side="right")
    values = data.values[series, steps - ends[series] + data.lengths[series], :_MAX_CHANNELS]
    rows = []
    for name, column in zip(names, values.T, strict=False):
        seen = column[~np.isnan(column)]
        figures = (seen.min(), np.median(seen), seen.max()) if len(seen) else ()
        cells = [f"{figure:.6g}" for figure in figures] or ["", "", ""]
        rows.append([name, *cells, percent(1 - len(seen) / len(column))])
    notes = []
    if len(rows) < len(names):
        notes.append(f"The first {len(rows)} of {len(names):,} channels.")
    if len(steps) < total:
        notes.append(f"From a random sample of {len(steps):,} of the {total:,} steps.")
    return Table("Channels", ["channel", "lowest", "median", "highest", "missing"], rows, notes)


def health_facts(run: Run, model: ProSAR) -> Facts:
    instance = "windows of" if model.kind_ == "stream" else "series of up to"
    facts = {
        "Trained": f"{model.steps_done_:,} steps on {instance} {model.window_:,} time steps",
        "Configuration": f"{run.training.describe()}, seed {run.training.seed}",
        "Kept from pretraining": _HOLDOUTS[run.holdout],
    }
    for last in model.history_[-1:]:
        facts["Effective rank"] = f"{last.effective_rank:.1f}"
    return facts


def health_warnings(run: Run, model: ProSAR) -> list[str]:
    warnings = [] if run.finished else ["Training has not finished; this is its last checkpoint."]
    for last in model.history_[-1:]:
        if last.latent_in_use <= 1 < last.latent_total or last.effective_rank < _COLLAPSED_RANK:
            warnings.append(
                "The embeddings hardly differ: training has collapsed, or the data varies little."
            )
    return warnings


def settings(model: ProSAR) -> list[tuple[str, str, str]]:
    """Each key, its value, and the default if that is another; the changed ones first."""
    defaults = check_settings("default", {}).flat()
    rows = [
        (key, _spelled(value), "" if value == defaults[key] else _spelled(defaults[key]))
        for key, value in model.config_.flat().items()
    ]
    return sorted(rows, key=lambda row: not row[2])


def _spelled(value: object) -> str:
    return "automatic" if value is None else str(value)
