"""`prosar motifs`."""

import re
from typing import Annotated

from typer import Option

from prosar_cli.options import Output, Task, Top

_ROWS_SHOWN = 20


def motifs(
    *,
    out: Output,
    top: Top = 10,
    length: Annotated[
        str | None, Option(metavar="MIN:MAX", help="The fewest and most steps of an occurrence.")
    ] = None,
    task: Task,
) -> None:
    """List the shapes that recur in a file, and where each occurs.

    \b
    Example:
      prosar motifs runs/plant plant.csv --top 3 --out motifs.csv
    """
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import spans, write_table
    from prosar_cli.output.terminal import Table

    lengths = None if length is None else _lengths(length)
    workspace = Workspace(task, pretrained=False)
    workspace.check_output(out)
    dataset = workspace.read()
    found = workspace.model.motifs(dataset, top=top, length=lengths)
    series, start, end = found[["series", "start", "end"]].to_numpy().T
    write_table(out, found.assign(**spans(dataset, series, start, end + 1)))
    rows = [
        [
            str(motif),
            f"{(steps := places.end - places.start + 1).max():,}",
            f"{len(places):,}",
            f"{steps.sum() / dataset.lengths.sum():.1%}",
            f"{places.distance.median():.2f}",
        ]
        for motif, places in found.groupby("motif")
    ]
    verdict = "No shape recurs more often than it would by chance."
    if rows:
        verdict = f"The best motif is {rows[0][1]} steps long, and occurs {rows[0][2]} times."
    header = ["motif", "steps", "occurrences", "share of the data", "distance"]
    summary = Table("Motifs", header, rows[:_ROWS_SHOWN], [verdict])
    workspace.conclude("motifs", summary, frames={"occurrences": found}, top=top)


def _lengths(text: str) -> tuple[int, int]:
    from prosar_models.motifs import checked_length

    if not (bounds := re.fullmatch(r"(\d+):(\d+)", text)):
        raise ValueError(f"--length takes MIN:MAX in steps, such as 40:80; got {text!r}")
    return checked_length((int(bounds[1]), int(bounds[2])))
