"""`prosar forecast`."""

from typing import Annotated

from typer import Option

from prosar_cli.options import Device, File, Output, Reading, RunFolder


def forecast(
    run: RunFolder,
    file: File,
    *,
    out: Output,
    horizon: Annotated[int, Option(min=1, metavar="N", help="Steps after the file's end.")] = 24,
    coverage: Annotated[
        float, Option(metavar="SHARE", help="The share of true values that intervals should hold.")
    ] = 0.9,
    device: Device = "auto",
    reading: Reading,
) -> None:
    """Forecast the steps after a file's end, with intervals and a backtest.

    \b
    Example:
      prosar forecast runs/plant plant.csv --horizon 48 --out next.csv
    """
    from prosar_cli.outputs import write_table
    from prosar_cli.terminal import Table, show
    from prosar_cli.workspace import Workspace
    from prosar_eval import Forecaster

    workspace = Workspace(run, [file], reading, device)
    workspace.check_output(out)
    dataset = workspace.read(file)
    forecaster = Forecaster(workspace.model, horizon=horizon, coverage=coverage).fit(dataset)
    write_table(out, forecaster.predict().to_frame())

    notes = [f"Errors are of standardised values, averaged over {horizon} steps ahead."]
    if workspace.run.holdout == "none":
        notes.append("Pretraining kept no rows aside; if it saw these, prosar's errors flatter it.")
    rows = [[name, f"{e.mse:.4f}", f"{e.mae:.4f}"] for name, e in forecaster.backtest_.items()]
    title = f"Backtest on the last {forecaster.backtest_rows_:,} rows"
    show(Table(title, ["method", "mse", "mae"], rows, notes))
