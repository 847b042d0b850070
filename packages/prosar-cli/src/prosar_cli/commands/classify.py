"""`prosar classify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from prosar_cli.options import Output, Stride, Task

if TYPE_CHECKING:
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.terminal import Table
    from prosar_eval import Classifier, Dataset
    from prosar_eval.tasks.arrays import Array

_CLASSES_SHOWN = 12
# A series up to this many windows long is one example of about the right length.
_LONG = 1.5


def classify(
    *,
    out: Output,
    train: Annotated[
        str | None,
        Option(metavar="LABELLED", help="Learn from this file, and keep that classifier."),
    ] = None,
    unlabelled: Annotated[
        str | None,
        Option(metavar="FILE", help="Also learn from these series; it helps when labels are few."),
    ] = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Also train a copy of the model on the labels.")
    ] = False,
    window: Annotated[
        int | None, Option(min=2, metavar="STEPS", help="Label a recording in spans this long.")
    ] = None,
    stride: Stride = None,
    task: Task,
) -> None:
    """Label each series, or each span of a recording, with probabilities.

    Without --train, the classifier that RUN keeps is used, or else one is learned from the
    run's own labelled data.

    \b
    Example:
      prosar classify runs/gestures new.csv --train labelled.csv --out labels.csv
      prosar classify runs/gestures day.csv --window 128 --out spans.csv
    """
    import numpy as np
    import pandas as pd

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import instance_names, write_table
    from prosar_eval.tasks.windowing import Instances

    if stride and not window:
        raise ValueError("--stride sets the steps between windows; give --window too")
    settings = {"data.kind": "collection", "data.window": window} if window else {}
    source = train if window else None
    workspace = Workspace(task, [train, unlabelled], run_of=source, settings=settings)
    workspace.check_output(out)
    data = workspace.read()
    classifier = _classifier(workspace, train, unlabelled, fine_tune=fine_tune, window=window)
    instances = Instances.from_dataset(data, window, stride)
    answers = zip(*map(classifier.assess, instances.batches() if window else [data]), strict=True)
    probabilities, unfamiliar = map(np.concatenate, answers)
    labels = classifier.classes_[probabilities.argmax(axis=1)]
    columns = {f"p_{c}": p for c, p in zip(classifier.classes_, probabilities.T, strict=True)}
    table = {**instance_names(instances), "label": labels, **columns, "unfamiliar": unfamiliar}
    write_table(out, pd.DataFrame(table))
    unit = "spans" if window else "series"
    summary = _summary(labels, instances.labels(), int(unfamiliar.sum()), unit)
    save: dict[str, object] = {"classifier": classifier}
    if classifier.model_ is not workspace.model:
        save["fine-tuned"] = classifier.model_
    workspace.conclude("explanation", summary, save=save)


def _classifier(
    workspace: Workspace,
    train: str | None,
    unlabelled: str | None,
    *,
    fine_tune: bool,
    window: int | None,
) -> Classifier:
    import numpy as np

    from prosar_cli.output.terminal import say
    from prosar_cli.runs.tasks import FINE_TUNED, Origin, kept_classifier
    from prosar_eval import Classifier, encoder_input
    from prosar_eval.tasks.classification.classifier import encode_labels

    kept = workspace.named and workspace.named.classifier_path
    if kept and kept.exists() and train is None and unlabelled is None and not fine_tune:
        workspace.tell_origin("classifier", Origin.read(workspace.run, kept))
        return kept_classifier(workspace.run, workspace.model)
    known = workspace.read(train, split="train") if train else workspace.training_data("--train")
    source = train or (workspace.named.data.source if workspace.named else workspace.file)
    origin = workspace.origin(known, source)
    known = _in_spans(known, window)
    others = _in_spans(workspace.read(unlabelled, split="train"), window) if unlabelled else None
    if known.labels is None or not (known.labels != "").any():
        hint = "; to learn from its steps' labels, give --window"
        spans = "" if known.step_labels is None else hint
        raise ValueError(
            f"{Path(source).name} has no label for each series; "
            f"name a labelled file with --train, and its column with --label{spans}"
        )
    taught = known.labelled()
    codes = encode_labels(taught)[0]  # which refuses unusable labels before any pretraining
    model, run = workspace.model, workspace.run
    if fine_tune:
        model = model.fine_tune(encoder_input(model, taught), codes)
    classifier = Classifier(model).fit(known, unlabelled=others)
    count, how = np.count_nonzero(known.labels != ""), " with fine-tuning" if fine_tune else ""
    say(f"Learned {len(classifier.classes_)} classes from {count:,} labelled series{how}")
    if train is not None or not run.classifier_path.exists():
        if fine_tune:
            workspace.keep(model, run.tasks_folder / FINE_TUNED)
        workspace.keep(classifier, run.classifier_path, origin)
    else:
        say("The kept classifier stays; only --train replaces it")
    return classifier


def _in_spans(data: Dataset, window: int | None) -> Dataset:
    """Cut recordings into half-overlapping windows. Series of about that length stay whole."""
    from prosar_eval import windows

    if window is None or (data.lengths.max() < _LONG * window and data.step_labels is None):
        return data
    return windows(data, length=window, stride=window // 2).dataset


def _summary(labels: Array, truth: Array | None, unfamiliar: int, unit: str) -> Table:
    """How often each label was given; where the file has labels of its own, to which of them."""
    import pandas as pd

    from prosar_cli.output.terminal import Table

    verdict = f"Labelled {len(labels):,} {unit}."
    counts = pd.Series(labels).value_counts().to_frame().T
    if truth is not None and (known := truth != "").any():
        share = (labels.astype(str) == truth)[known].mean()
        verdict = f"Accuracy against the file's own {known.sum():,} labels: {share:.3f}"
        counts = pd.crosstab(truth[known], labels[known]).rename(index="really {}".format)
    notes = [verdict]
    if unfamiliar:
        notes.append(
            f"Unlike all that were learned from: {unfamiliar:,} of the {unit}; see `unfamiliar`."
        )
    if max(counts.shape) > _CLASSES_SHOWN:
        notes.append(f"The table has the first {_CLASSES_SHOWN} classes.")
    shown = counts.iloc[:_CLASSES_SHOWN, :_CLASSES_SHOWN]
    rows = [list(map(str, row)) for row in shown.itertuples()]
    return Table("Labels given", ["", *map(str, shown.columns)], rows, notes)
