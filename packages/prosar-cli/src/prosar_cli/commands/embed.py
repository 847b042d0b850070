"""`prosar embed`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from prosar_cli.options import Stride, Task, Window


def embed(
    *,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write: .csv, .parquet or .npy.")],
    per: Annotated[
        Literal["series", "window", "step"] | None,
        Option(help="What a vector stands for; by default what pretraining took as an instance."),
    ] = None,
    window: Window = None,
    stride: Stride = None,
    task: Task,
) -> None:
    """Write a vector for each series, window or time step.

    A step's vector sees nothing after that step.

    \b
    Example:
      prosar embed runs/plant plant.csv --per window --stride 24 --out vectors.parquet
    """
    import numpy as np

    from prosar_cli.commands.instances import Instances, step_vectors
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import TABLES, each_step, write_array, write_table

    if per not in (None, "window") and (window or stride):
        raise ValueError(f"--window and --stride go with --per window, not --per {per}")
    workspace = Workspace(task)
    workspace.check_output(out, (*TABLES, ".npy"))
    as_array = out.suffix.lower() == ".npy"
    dataset, model = workspace.read(), workspace.model
    if per == "step":
        if as_array:
            shape = dataset.values.shape[:2]
            write_array(out, shape, step_vectors(model, dataset, np.ones(shape, dtype=bool)))
        else:
            inside, names = each_step(dataset)
            write_table(out, names, step_vectors(model, dataset, inside))
        return
    instances = Instances.of(model, dataset, per=per, window=window, stride=stride)
    vectors = (model.transform(batch) for batch in instances.batches(model))
    if as_array:
        write_array(out, instances.series.shape, vectors)
    else:
        write_table(out, instances.names(), vectors)
