"""`prosar search`."""

from typing import Annotated

from typer import Option

from prosar_cli.options import Output, Stride, Task, Top


def search(
    *,
    out: Output,
    query: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="The series to look for in FILE. Left out, FILE is looked for in the run's data.",
        ),
    ] = None,
    top: Top = 10,
    dtw: Annotated[bool, Option("--dtw", help="Re-rank the best matches by DTW.")] = False,
    stride: Stride = None,
    task: Task,
) -> None:
    """Find the series or windows most like a query.

    \b
    Example:
      prosar search runs/plant plant.csv --query event.csv --dtw --out matches.csv
    """
    import pandas as pd

    import prosar_eval
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import preview, series_names, spans, write_table
    from prosar_cli.output.terminal import say

    workspace = Workspace(task, [query])
    workspace.check_output(out)
    if query is None:
        queries, dataset = workspace.read(), workspace.training_data("--query")
        say(f"With no --query, {workspace.file} is the query and the run's own data is searched")
    else:
        dataset, queries = workspace.read(), workspace.read(query)

    from prosar_dtw import pairwise_distance

    distance = pairwise_distance if dtw else None
    hits = pd.DataFrame(
        prosar_eval.search(
            workspace.model, dataset, queries, top=top, distance=distance, stride=stride
        )
    )
    number, rank, *where = hits[["query", "rank", "series", "start", "stop"]].to_numpy().T
    columns = {"query": series_names(queries, number), "rank": rank, **spans(dataset, *where)}
    table = pd.DataFrame(columns).assign(distance=hits.distance)
    write_table(out, table)
    preview("The nearest matches", table)
