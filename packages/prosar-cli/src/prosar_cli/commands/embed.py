"""`prosar embed`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from prosar_cli.options import Stride, Task, Window

if TYPE_CHECKING:
    from prosar_eval import Dataset
    from prosar_eval.tasks.arrays import Array
    from prosar_models import ProSAR

# With 320 features, a block of this many steps takes 40 MB.
_STEPS_AT_ONCE = 1 << 15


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

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import TABLES, each_step, instance_names, write_array, write_table
    from prosar_eval import encoder_input
    from prosar_eval.tasks.windowing import Instances

    if per not in (None, "window") and (window or stride):
        raise ValueError(f"--window and --stride go with --per window, not --per {per}")
    workspace = Workspace(task)
    workspace.check_output(out, (*TABLES, ".npy"))
    as_array = out.suffix.lower() == ".npy"
    dataset, model = workspace.read(), workspace.model
    if per == "step":
        if as_array:
            shape = dataset.values.shape[:2]
            write_array(out, shape, _step_vectors(model, dataset, np.ones(shape, dtype=bool)))
        else:
            inside, names = each_step(dataset)
            write_table(out, names, _step_vectors(model, dataset, inside))
        return
    if per == "window" or stride or (per is None and model.kind_ == "stream"):
        window = window or model.window_
    instances = Instances.from_dataset(dataset, window, stride)
    vectors = (model.transform(encoder_input(model, batch)) for batch in instances.batches())
    if as_array:
        write_array(out, instances.series.shape, vectors)
    else:
        write_table(out, instance_names(instances), vectors)


def _step_vectors(model: ProSAR, dataset: Dataset, wanted: Array) -> Iterator[Array]:
    """The causal embeddings of the `wanted` (series, time), in blocks; NaN past a series' end."""
    import numpy as np

    from prosar_eval import StepEmbeddings

    embeddings = StepEmbeddings(model, dataset)
    series, steps = wanted.nonzero()
    for first in range(0, len(steps), _STEPS_AT_ONCE):
        part = slice(first, first + _STEPS_AT_ONCE)
        block = embeddings.at(series[part], steps[part])
        block[steps[part] >= dataset.lengths[series[part]]] = np.nan
        yield block
