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

    from prosar_cli.commands.instances import Instances
    from prosar_cli.commands.workspace import Workspace
    from prosar_cli.output.frames import preview, spans, write_table

    workspace = Workspace(task)
    workspace.check_output(out)
    dataset, model = workspace.read(), workspace.model
    # Long series are trained on in crops, and the prototypes then describe those.
    per = "window" if np.median(dataset.lengths) > 2 * model.window_ else None
    instances = Instances.of(model, dataset, per=per, window=window, stride=stride)
    found = [
        (s.mask, s.prototype, s.distance) for s in map(model.segment, instances.batches(model))
    ]
    mask, prototype, distance = map(np.concatenate, zip(*found, strict=True))

    owner, edges = np.diff(mask, axis=1, prepend=False, append=False).nonzero()
    owner, offsets = owner[::2], instances.start[owner[::2]]
    starts, stops = edges[::2] + offsets, edges[1::2] + offsets
    names = instances.names().rename(columns={"start": "window_start", "end": "window_end"})
    matches = names.assign(prototype=prototype, distance=distance)
    pieces = pd.DataFrame(spans(dataset, instances.series[owner], starts, stops), index=owner)
    # An instance without any span keeps its row, with empty ends.
    ends = pieces[["start", "end"]].convert_dtypes()
    write_table(out, matches.join(ends).reset_index(drop=True))

    unit = "windows" if instances.windowed else "series"
    usage = matches.groupby("prototype").agg(
        **{unit: ("distance", "size")}, distance=("distance", "mean")
    )
    preview("The most used prototypes", usage.sort_values(unit, ascending=False).reset_index())
