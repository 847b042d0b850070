"""`prosar export`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Option

from prosar_cli.options import LatestRun


def export(
    run: LatestRun = None,
    *,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="Where to write the model.")],
    classifier: Annotated[
        bool, Option("--classifier", help="Include the classifier that the run keeps.")
    ] = False,
) -> None:
    """Write the encoder, with its scaling, as ONNX; with --classifier, it also gives labels.

    \b
    Example:
      prosar export runs/plant --out plant.onnx
      prosar export runs/gestures --classifier --out gestures.onnx
    """
    from prosar_cli.output.files import check_output
    from prosar_cli.output.terminal import say
    from prosar_cli.runs import Run
    from prosar_cli.runs.tasks import check_classifier, kept_classifier
    from prosar_eval.data.files import atomic

    opened = Run.open(run)
    check_output(out, suffixes=[".onnx"], inputs=opened.files)
    if classifier:
        check_classifier(opened)

    from prosar_cli.runs.training import with_weights
    from prosar_models import ProSAR, export_onnx

    model = with_weights(opened).model("cpu")
    kept = kept_classifier(opened, model) if classifier else None
    with atomic(out) as draft:
        export_onnx(cast(ProSAR, kept.model_) if kept else model, draft, classifier=kept)
    channels = "" if opened.columns is None else f"; channels: {', '.join(opened.columns)}"
    calendar = f", then {model.covariates} calendar inputs" if model.covariates else ""
    say(f"Wrote {out}. It takes (series, time, channels) in the data's units{channels}{calendar}")
    if kept:
        say("It gives embedding, label, probabilities and unfamiliar")
