"""`prosar forecast`."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from prosar_cli.options import Output, Task, comma_list

if TYPE_CHECKING:
    import pandas as pd

    from prosar_eval import Dataset, Forecast, Forecaster


def forecast(
    *,
    out: Output,
    horizon: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Steps to forecast: by default the future rows, or 24."),
    ] = None,
    target: Annotated[
        str | None, Option(metavar="A,B", help="The columns to forecast; by default all not known.")
    ] = None,
    known: Annotated[
        str | None,
        Option(metavar="C,D", help="Columns given in the future rows; by default those filled in."),
    ] = None,
    coverage: Annotated[
        float, Option(metavar="SHARE", help="The share of true values that intervals should hold.")
    ] = 0.9,
    quantiles: Annotated[
        str | None, Option(metavar="P,Q", help="Quantiles to add, such as 0.1,0.5,0.9.")
    ] = None,
    adapt: Annotated[
        bool | None,
        Option(help="Whether to fine-tune on the file; by default if it has many series."),
    ] = None,
    backtest: Annotated[
        Path | None, Option(metavar="FILE", help="Write each backtest forecast beside the truth.")
    ] = None,
    total: Annotated[
        bool, Option("--total", help="Add rows for the sum of all series, with its own interval.")
    ] = False,
    refit: Annotated[
        bool, Option("--refit", help="Fit again, even if the run keeps a forecaster that suits.")
    ] = False,
    task: Task,
) -> None:
    """Forecast the steps after a file's last values, with intervals and a backtest.

    \b
    Example:
      prosar forecast plant.csv --horizon 48 --out next.csv
    """
    import pandas as pd

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.backtest import backtest_table
    from prosar_cli.output.frames import write_table
    from prosar_cli.output.terminal import note
    from prosar_eval import Forecaster
    from prosar_eval.protocols.identity import digest
    from prosar_eval.tasks.forecasting.columns import usual_horizon
    from prosar_eval.tasks.forecasting.distributions import checked_levels
    from prosar_eval.tasks.forecasting.forecaster import check_horizon

    targets = None if target is None else comma_list(target)
    inputs = None if known is None else comma_list(known) if known else []
    levels = _levels(quantiles)
    checked_levels(coverage, levels)
    workspace = Workspace(task, pretrained=False, known=inputs or ())
    workspace.model = _network(task)
    for path in filter(None, (out, backtest)):
        workspace.check_output(path)
    dataset = workspace.read()
    if inputs is None:
        inputs = workspace.known or None
    options: dict[str, Any] = {
        "horizon": horizon or usual_horizon(dataset, targets, inputs),
        "targets": targets,
        "known": inputs,
        "coverage": coverage,
        "quantiles": levels,
        "adapt": "auto" if adapt is None else adapt,
    }
    check_horizon(options["horizon"])
    fresh = Forecaster(workspace.model, **options)

    def suits(kept: Forecaster, _: object) -> bool:
        same_options = digest({name: getattr(kept, name) for name in options}) == digest(options)
        return same_options and kept.suits(dataset)

    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        fitted = workspace.fitted(
            "forecaster", fresh.fit, Forecaster.load, options=options, suits=suits, refit=refit
        )
        forecaster = fitted.task
        result = forecaster.predict(dataset if fitted.on_other_data else None)
    note(str(warning.message) for warning in caught)
    note(_what_is_forecast(forecaster, dataset))
    table = result.to_frame()
    frames = _for_the_figure(result, forecaster, with_backtest=not fitted.on_other_data)
    if total and len(result.values) > 1:
        table = pd.concat([table.astype({"series": str}), result.total().to_frame()])
    if backtest is not None:
        write_table(backtest, forecaster.scores_.to_frame())
    write_table(out, table)
    summary = backtest_table(forecaster, of_other_file=fitted.on_other_data)
    workspace.conclude("forecast", summary, frames=frames, coverage=coverage)


def _levels(quantiles: str | None) -> list[float] | None:
    try:
        return [float(level) for level in comma_list(quantiles)] if quantiles else None
    except ValueError:
        raise ValueError(f"--quantiles takes numbers such as 0.1,0.9; got {quantiles}") from None


def _network(task: Task) -> Any:
    """The network stands in for the model, so that only fine-tuning has to import torch."""
    from prosar_models.forecasting.pretrained import QuantileNetwork

    if (device := task.training.device) != "auto":
        from prosar_models import resolve_device

        resolve_device(device)
    return QuantileNetwork(seed=task.training.seed or 0, device=device)


def _what_is_forecast(forecaster: Forecaster, dataset: Dataset) -> Iterator[str]:
    """Say how blank cells at the file's end were taken."""
    from prosar_eval.tasks.forecasting.columns import planned_rows, value_ends

    if forecaster.known_:
        yield f"forecasting {', '.join(forecaster.targets_)} given {', '.join(forecaster.known_)}"
        return
    blank = int((dataset.lengths - value_ends(dataset.values).max(axis=1)).min())
    if blank and blank != forecaster.horizon:
        advice = f"--horizon {blank} fills them"
        yield f"the forecast follows the {blank:,} blank rows at the end; {advice}"
    elif forecaster.targets is None and (late := planned_rows(dataset, None)) > 1:
        advice = "to forecast those rows from the other columns, name it with --target"
        yield f"a column is blank in the last {late:,} rows, and is forecast after them; {advice}"


def _for_the_figure(
    result: Forecast, forecaster: Forecaster, *, with_backtest: bool
) -> dict[str, pd.DataFrame]:
    """The forecast with seasonal naive's, and each series' last forecast of the backtest."""
    frames = {"forecast": result.to_long_frame()}
    if with_backtest and (rows := forecaster.scores_.forecasts) is not None:
        cutoffs = rows["cutoff"]
        last = (
            cutoffs.groupby(rows["series"]).transform("max") if "series" in rows else cutoffs.max()
        )
        frames["backtest"] = rows[cutoffs == last]
    return frames
