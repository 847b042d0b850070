"""Which rows are forecast, which are learned from, and which are held out for the backtest."""

from dataclasses import replace

import numpy as np

from prosar_eval.data import Dataset
from prosar_eval.data.messages import quoted
from prosar_eval.tasks.arrays import Array, any_value
from prosar_eval.tasks.encoders import Encoder, encoder_input
from prosar_eval.tasks.forecasting.clock import Clock
from prosar_eval.tasks.forecasting.columns import Columns, value_ends
from prosar_eval.tasks.forecasting.layout import Layout, without_spikes

MAX_ROWS = 80_000
"""Of a longer series, only the latest rows are used."""

_FITTED_TENTHS = 8


def usual_start(lengths: Array) -> Array:
    start: Array = np.maximum(lengths * _FITTED_TENTHS // 10, 1)
    return start


def before(dataset: Dataset, stop: Array) -> Dataset:
    head = dataset.rows(0, int(stop.max()))
    if stop.min() == stop.max():
        return head  # a memory map stays one
    late = np.arange(stop.max()) >= stop[:, None]
    return replace(head, values=np.where(late[..., None], np.nan, head.values))


def backtest_start(dataset: Dataset, targets: int, horizon: int) -> Array:
    """Where `before_backtest` ends, if that leaves values enough; else as early as is needed."""
    seen, usual = (
        any_value(dataset.values[..., :targets], 2).cumsum(axis=1),
        usual_start(dataset.lengths),
    )
    total = seen[:, -1]
    left = total - seen[np.arange(len(seen)), usual - 1]
    if left.sum() >= total.sum() // 10 and left.max() >= horizon:
        return usual
    kept = np.minimum(usual_start(total), np.maximum(total - horizon, (total + 1) // 2))
    start: Array = (seen < kept[:, None]).sum(axis=1) + 1
    return start


def pretrained_before(model: Encoder, source: Dataset, dataset: Dataset, start: Array) -> bool:
    """Whether `model` is known to have been pretrained on no row from `start` of `dataset` on."""
    dropped, usual = source.values.shape[1] - dataset.values.shape[1], usual_start(source.lengths)
    if not hasattr(model, "fitted_on") or (usual > start + dropped).any():
        return False
    try:
        return bool(model.fitted_on(encoder_input(model, before(source, usual))))
    except ValueError:
        return False


def history(dataset: Dataset, columns: Columns, horizon: int) -> tuple[Dataset, Array]:
    """The rows that are used, and the first row to forecast in each series.

    Blank targets at the end are the rows to forecast if they come with known inputs or are just
    as many as the horizon. Otherwise they are an outage, and the forecast follows them.
    """
    if dataset.times and (dataset.lengths == dataset.values.shape[1]).all():
        dataset = dataset.rows(-MAX_ROWS, None)
    ends = value_ends(dataset.values[..., : len(columns.targets)]).max(axis=1)
    if not ends.any():
        raise ValueError("the data has no value of a target to forecast from")
    blank = columns.known or (dataset.lengths - ends == horizon).all()
    return dataset, np.where(ends > 0, ends, dataset.lengths) if blank else dataset.lengths


def lay_out(dataset: Dataset, ends: Array, columns: Columns, clock: Clock, horizon: int) -> Layout:
    split = len(columns.targets), len(columns.targets) + len(columns.others)
    layout = Layout.of(dataset, ends, clock, horizon, split)
    return replace(layout, panel=without_spikes(layout.panel))


def missing_inputs(layout: Layout, columns: Columns, ids: tuple[str, ...] | None) -> str | None:
    """A message if a known input has no value for a step of the horizon."""
    panel = layout.panel
    rows = (panel.first + panel.lengths - 1)[:, None] + layout.leads
    for column, series, step in np.argwhere(np.isnan(panel.known[:, rows]))[:1]:
        name = next(
            (n for n in columns.required if columns.known[column].startswith(f"{n}=")), None
        )
        where = f" of series {quoted(ids[series])}" if ids else ""
        return (
            f"the known input {quoted(name or columns.known[column])} has no value for "
            f"{layout.times[series][step]}{where}, step {step + 1} of {rows.shape[1]}: give it in "
            "rows after the last target value, shorten the horizon, or name other known inputs"
        )
    return None
