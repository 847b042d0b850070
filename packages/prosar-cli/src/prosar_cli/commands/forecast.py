"""`prosar forecast`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from prosar_cli.options import Output, Task, comma_list

if TYPE_CHECKING:
    from prosar_cli.output.terminal import Table
    from prosar_eval import Forecaster

_TARGETS_SHOWN = 8
_CLEAR_DIFFERENCE = 0.02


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
    refit: Annotated[
        bool, Option("--refit", help="Fit again, even if the run keeps a forecaster that suits.")
    ] = False,
    task: Task,
) -> None:
    """Forecast the steps after a file's last values, with intervals and a backtest.

    \b
    Example:
      prosar forecast runs/plant plant.csv --horizon 48 --out next.csv
    """
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import write_table
    from prosar_cli.output.terminal import note
    from prosar_eval import Forecaster
    from prosar_eval.protocols.identity import digest
    from prosar_eval.tasks.forecasting.columns import usual_horizon, value_ends
    from prosar_eval.tasks.forecasting.forecaster import MAX_HORIZON
    from prosar_eval.tasks.forecasting.quantiles import checked_levels

    targets = None if target is None else comma_list(target)
    inputs = None if known is None else comma_list(known) if known else []
    try:
        levels = quantiles and [float(level) for level in comma_list(quantiles)]
    except ValueError:
        raise ValueError(
            f"--quantiles takes numbers such as 0.1,0.5,0.9; got {quantiles}"
        ) from None
    checked_levels(coverage, levels or None)
    workspace = Workspace(task, pretrained=True, known=inputs or ())
    workspace.check_output(out)
    dataset = workspace.read()
    options: dict[str, Any] = {
        "horizon": horizon or usual_horizon(dataset, targets),
        "targets": targets,
        "known": workspace.known or None if inputs is None else inputs,
        "coverage": coverage,
        "quantiles": levels or None,
    }
    if options["horizon"] > MAX_HORIZON:
        raise ValueError(f"horizon must be 1 to {MAX_HORIZON} steps, got {options['horizon']}")
    fresh = Forecaster(workspace.model, **options)

    def suits(kept: Forecaster, _: object) -> bool:
        same_options = digest({name: getattr(kept, name) for name in options}) == digest(options)
        return same_options and kept.suits(dataset)

    fitted = workspace.fitted(
        "forecaster", fresh.fit, Forecaster.load, options=options, suits=suits, refit=refit
    )
    forecaster = fitted.task
    if forecaster.known_:
        note([f"forecasting {', '.join(forecaster.targets_)} given {', '.join(forecaster.known_)}"])
    result = forecaster.predict(dataset if fitted.on_other_data else None)
    ends = value_ends(dataset.values).max(axis=1)
    blank = int((dataset.lengths - ends).min())
    if blank and blank != options["horizon"] and not forecaster.known_:
        advice = f"--horizon {blank} fills them"
        note([f"the forecast follows the {blank:,} blank rows at the end; {advice}"])
    write_table(out, table := result.to_frame())
    backtest = _backtest(forecaster, kept=fitted.on_other_data)
    workspace.conclude("forecast", backtest, frames={"forecast": table})


def _backtest(forecaster: Forecaster, *, kept: bool) -> Table:
    from prosar_cli.output.terminal import Table

    def cells(target: str, method: str, mae: float, mase: float, coverage: float) -> list[str]:
        figures = [f"{mae:.4g}" if mae < 1000 else f"{mae:,.0f}", f"{mase:.3f}", f"{coverage:.0%}"]
        return [target, method, *("" if "nan" in figure else figure for figure in figures)]

    scores, shown = forecaster.scores_, forecaster.targets_[:_TARGETS_SHOWN]
    rows = [cells(*row) for row in scores.by_target().reset_index().to_numpy() if row[0] in shown]
    notes = [
        _verdict({name: errors.mase for name, errors in forecaster.backtest_.items()}),
        f"From {scores.origins:,} origins, 1 to {scores.leads} steps ahead. mae is in the target's "
        f"units, and mase is that over the earlier mean change in {scores.period} steps. "
        f"The intervals should hold {forecaster.coverage:.0%}.",
    ]
    if len(scores.ids) > 1 or len(forecaster.targets_) > len(shown):
        worst = (
            f"{target if len(scores.ids) == 1 else series} "
            f"({f'{target}, ' * (len(shown) > 1 and len(scores.ids) > 1)}"
            f"mase {ours:.2f}, seasonal-naive {naive:.2f})"
            for (series, target), ours, naive in scores.worst().itertuples()
        )
        notes.append(f"Worst: {'; '.join(worst) or 'none'}.")
    if kept:
        notes.append("This backtest is of the file first fitted on; --refit fits on this one.")
    title = f"Backtest on the last {forecaster.backtest_rows_:,} rows"
    return Table(title, ["target", "method", "mae", "mase", "coverage"], rows, notes, labels=2)


def _verdict(mase: dict[str, float]) -> str:
    ours = mase.pop("prosar")
    best = min(mase, key=mase.__getitem__)
    if not mase[best] > 0:
        return "A simple baseline makes no error on these rows, or nothing in them changes."
    change = ours / mase[best] - 1
    if abs(change) < _CLEAR_DIFFERENCE:
        return f"prosar is level with {best}, the best baseline (mase {ours:.3f})."
    return (
        f"prosar's error is {abs(change):.0%} {'lower' if change < 0 else 'HIGHER'} than that of "
        f"{best}, the best baseline (mase {ours:.3f} against {mase[best]:.3f})."
    )
