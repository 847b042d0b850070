"""How each task's time grows with ten times the series, rows or channels, pretraining included."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, measure
from prosar_eval import AnomalyDetector, Clusterer, Forecaster
from prosar_models import ProSAR

AXES = ("series", "rows", "channels")
TASKS = {
    "forecast": ((2, 2000, 2), lambda x: Forecaster(ProSAR(settings=STREAM)).fit(x).predict()),
    "anomalies": ((2, 5000, 2), lambda x: AnomalyDetector(ProSAR()).fit(x).score(x[:, ::-1])),
    "motifs": ((2, 5000, 2), lambda x: ProSAR().motifs(x)),
    "cluster": ((200, 100, 2), lambda x: Clusterer(ProSAR()).fit(x)),
}
STREAM = {"data.kind": "stream"}


def waves(series: int, rows: int, channels: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    periods = rng.integers(3, 9, (series, 1, channels))
    return np.sin(np.arange(rows)[:, None] / periods) + rng.normal(0, 0.3, (series, rows, channels))


def run(quick: bool) -> Iterator[Row]:
    ProSAR(1).fit(waves(8, 30, 1))  # loads the kernels and the optimiser
    for task, (shape, work) in TASKS.items():
        base = measure(partial(work, waves(*shape)), budget=0)
        yield Row(task, " x ".join(map(str, shape)), base)
        for axis, name in () if quick else enumerate(AXES):
            larger = waves(*(size * 10 ** (i == axis) for i, size in enumerate(shape)))
            timing = measure(partial(work, larger), budget=0)
            note = f"{timing.seconds / base.seconds:.1f} times as long"
            yield Row(task, f"ten times the {name}", timing, note=note)
