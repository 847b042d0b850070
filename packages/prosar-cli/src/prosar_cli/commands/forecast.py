"""`prosar forecast`."""

from typing import Annotated

from typer import Option

from prosar_cli.commands.options import LatestRun, Output, Task
from prosar_cli.commands.viz import Choice, Picture, draw


def forecast(
    *,
    out: Output,
    horizon: Annotated[int, Option(min=1, metavar="N", help="Steps after the file's end.")] = 24,
    coverage: Annotated[
        float, Option(metavar="SHARE", help="The share of true values that intervals should hold.")
    ] = 0.9,
    task: Task,
) -> None:
    """Forecast the steps after a file's end, with intervals and a backtest.

    \b
    Example:
      prosar forecast runs/plant plant.csv --horizon 48 --out next.csv
    """
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import write_table
    from prosar_cli.output.terminal import Table
    from prosar_eval import Forecaster

    workspace = Workspace(task)
    workspace.check_output(out)
    dataset = workspace.read()
    forecaster = Forecaster(workspace.model, horizon=horizon, coverage=coverage).fit(dataset)
    write_table(out, forecaster.predict().to_frame())

    notes = [f"Errors are of standardised values, averaged over {horizon} steps ahead."]
    if workspace.run.holdout == "none":
        notes.append("Pretraining kept no rows aside; if it saw these, prosar's errors flatter it.")
    rows = [[name, f"{e.mse:.4f}", f"{e.mae:.4f}"] for name, e in forecaster.backtest_.items()]
    title = f"Backtest on the last {forecaster.backtest_rows_:,} rows"
    workspace.conclude(
        "forecast", Table(title, ["method", "mse", "mae"], rows, notes), horizon=horizon
    )


def viz(
    run: LatestRun = None,
    *,
    out: Picture = None,
    choice: Choice,
    horizon: Annotated[
        int | None, Option(min=1, metavar="STEPS", help="How many steps to forecast.")
    ] = None,
) -> None:
    """History, forecast, interval and truth.

    \b
    Example:
      prosar viz forecast runs/plant --horizon 48 --channels flow
    """
    draw("forecast", run, out, horizon=horizon, **choice.given())
