"""`prosar classify`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from prosar_cli.commands.options import Output, Task

if TYPE_CHECKING:
    from prosar_cli.commands.workspace import Workspace
    from prosar_eval import Classifier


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
    task: Task,
) -> None:
    """Label each series, with probabilities.

    Without --train, the classifier that the run keeps is used, or else one is learned from the
    run's own labelled data.

    \b
    Example:
      prosar classify runs/gestures new.csv --train labelled.csv --out labels.csv
    """
    import numpy as np
    import pandas as pd

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import series_names, write_table
    from prosar_cli.output.terminal import say

    workspace = Workspace(task, [train, unlabelled])
    workspace.check_output(out)
    dataset = workspace.read()
    classifier = _classifier(workspace, train, unlabelled)
    probabilities = classifier.predict_proba(dataset)
    labels = classifier.classes_[probabilities.argmax(axis=1)]
    columns = {"series": series_names(dataset, np.arange(len(dataset))), "label": labels}
    columns |= {f"p_{c}": p for c, p in zip(classifier.classes_, probabilities.T, strict=True)}
    write_table(out, pd.DataFrame(columns))
    if dataset.labels is not None and (known := dataset.labels != "").any():
        share = (labels == dataset.labels)[known].mean()
        say(f"Accuracy against the file's own {known.sum():,} labels: {share:.3f}")


def _classifier(workspace: "Workspace", train: str | None, unlabelled: str | None) -> "Classifier":
    import numpy as np

    from prosar_cli.output.terminal import say
    from prosar_eval import Classifier

    kept = workspace.run.classifier_path
    if train is None and unlabelled is None and kept.exists():
        say(f"Using the classifier kept in {kept}")
        return Classifier.load(kept, workspace.model)
    known = workspace.read(train, split="train") if train else workspace.training_data("--train")
    if known.labels is None or not (known.labels != "").any():
        raise ValueError(
            f"{train or workspace.run.name} has no label for each series; "
            "name a labelled file with --train, and its column with --label"
        )
    others = workspace.read(unlabelled, split="train") if unlabelled else None
    classifier = Classifier(workspace.model).fit(known, unlabelled=others)
    count = np.count_nonzero(known.labels != "")
    say(f"Learned {len(classifier.classes_)} classes from {count:,} labelled series")
    if train is not None or not kept.exists():
        workspace.keep(classifier, kept)
    return classifier
