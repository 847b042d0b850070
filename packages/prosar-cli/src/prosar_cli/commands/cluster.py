"""`prosar cluster`."""

from typing import Any

from prosar_cli.options import Clusters, Output, Stride, Task, Window

_ROWS_SHOWN = 20


def cluster(
    *,
    out: Output,
    clusters: Clusters = None,
    window: Window = None,
    stride: Stride = None,
    task: Task,
) -> None:
    """Group the series, or a recording's windows, and name an exemplar of each group.

    \b
    Example:
      prosar cluster cycles.csv --out clusters.csv
      prosar cluster runs/plant plant.csv --window 24 --clusters 4 --out days.csv
    """
    import numpy as np

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import instance_names, write_table
    from prosar_cli.output.terminal import Table
    from prosar_eval import Clusterer
    from prosar_eval.tasks.windowing import Instances
    from prosar_models import ProSAR

    workspace = Workspace(task)
    workspace.check_output(out)
    data = workspace.read()
    options: dict[str, Any] = {"clusters": clusters, "window": window, "stride": stride}
    Clusterer(ProSAR(), **options).check(data)
    fit = Clusterer(workspace.model, **options).fit
    found = workspace.cached("clusterer", fit, Clusterer.load, options=options, data=data)
    windowed = found.window_ is not None
    names = instance_names(Instances(data, found.series_, found.start_, found.window_))
    exemplar = np.isin(np.arange(len(names)), found.exemplars_)
    write_table(out, names.assign(cluster=found.labels_, exemplar=exemplar))

    sizes = np.bincount(found.labels_)
    rows = [
        [str(number), *map(str, names.iloc[i]), f"{sizes[number]:,}"]
        for number, i in enumerate(found.exemplars_[:_ROWS_SHOWN])
    ]
    unit = f"windows of {found.window_:,} steps" if windowed else "series"
    notes = [
        f"{len(names):,} {unit} form {len(sizes)} clusters, with a silhouette of "
        f"{found.silhouette_:.2f} (1 is far apart, and 0 no gap between them).",
        "Each row names its cluster's exemplar: label these first.",
    ]
    header = ["cluster", *names.columns, "size"]
    table = Table("Clusters", header, rows, notes, labels=len(header) - 1)
    workspace.conclude("clusters", table, save={"clusterer": found}, **options)
