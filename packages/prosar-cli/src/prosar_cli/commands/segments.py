"""`prosar segments`."""

from prosar_cli.options import Output, Stride, Task, Window


def segments(
    *,
    out: Output,
    window: Window = None,
    stride: Stride = None,
    task: Task,
) -> None:
    """Find the prototype of each series or window, and the spans that match it.

    \b
    Example:
      prosar segments runs/plant plant.csv --out segments.csv
    """
    import numpy as np
    import pandas as pd

    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import instance_names, preview, spans, write_table
    from prosar_eval import encoder_input
    from prosar_eval.tasks.windowing import Instances

    workspace = Workspace(task)
    workspace.check_output(out)
    dataset, model = workspace.read(), workspace.model
    # Long series are trained on in crops, and the prototypes then describe those.
    is_long = np.median(dataset.lengths) > 2 * model.window_
    if is_long or stride or model.kind_ == "stream":
        window = window or model.window_
    instances = Instances.from_dataset(dataset, window, stride)
    found = (model.segment(encoder_input(model, batch)) for batch in instances.batches())
    parts = [(part.mask, part.prototype, part.distance) for part in found]
    mask, prototype, distance = map(np.concatenate, zip(*parts, strict=True))

    # Along each instance, the mask's changes are in turn a span's start and its stop.
    rows, changes = np.diff(mask, axis=1, prepend=False, append=False).nonzero()
    owner = rows[::2]
    starts, stops = changes.reshape(-1, 2).T + instances.start[owner]
    names = instance_names(instances).rename(columns={"start": "window_start", "end": "window_end"})
    matches = names.assign(prototype=prototype, distance=distance)
    pieces = pd.DataFrame(spans(dataset, instances.series[owner], starts, stops), index=owner)
    # An instance without any span keeps its row, with empty ends.
    ends = pieces[["start", "end"]].convert_dtypes()
    write_table(out, matches.join(ends).reset_index(drop=True))

    unit = "windows" if window else "series"
    usage = matches.groupby("prototype").agg(
        **{unit: ("distance", "size")}, distance=("distance", "mean")
    )
    preview("The most used prototypes", usage.sort_values(unit, ascending=False).reset_index())
