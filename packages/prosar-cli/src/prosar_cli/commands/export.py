"""`prosar export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from prosar_cli.commands.options import LatestRun


def export(
    run: LatestRun = None,
    *,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="Where to write the model.")],
) -> None:
    """Write the encoder, with its scaling, as ONNX.

    \b
    Example:
      prosar export runs/plant --out plant.onnx
    """
    from prosar_cli.output.files import check_output
    from prosar_cli.output.terminal import say
    from prosar_cli.runs import Run
    from prosar_eval.files import atomic

    opened = Run.open(run)
    check_output(out, suffixes=[".onnx"], inputs=opened.files)
    model = opened.model("cpu")

    from prosar_models import export_onnx

    with atomic(out) as draft:
        export_onnx(model, draft)
    channels = "" if opened.columns is None else f"; channels: {', '.join(opened.columns)}"
    calendar = f", then {model.covariates} calendar inputs" if model.covariates else ""
    say(f"Wrote {out}. It takes (series, time, channels) in the data's units{channels}{calendar}")
