"""`prosar motifs`."""

from prosar_cli.options import Output, Task, Top

_ROWS_SHOWN = 20


def motifs(*, out: Output, top: Top = 10, task: Task) -> None:
    """List the shapes that recur in a file, and where each occurs.

    \b
    Example:
      prosar motifs runs/plant plant.csv --top 3 --out motifs.csv
    """
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import spans, write_table
    from prosar_cli.output.terminal import Table

    workspace = Workspace(task, pretrained=False)
    workspace.check_output(out)
    dataset = workspace.read()
    found = workspace.model.motifs(dataset, top=top)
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
    workspace.conclude("motifs", Table("Motifs", header, rows[:_ROWS_SHOWN], [verdict]), top=top)
