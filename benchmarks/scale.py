"""Pretraining and evaluation on generated data of the largest benchmarks' shapes.

Each case runs in a process of its own, so that its peak memory is its own. The test split of a
classification case is as large as its training split.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

import prosar_eval as pe
from benchmarks.harness import Row, Timing
from prosar_dtw import pairwise_distance
from prosar_models import ProSAR

SHAPES = {
    "EigenWorms": (128, 17_984, 6),
    "InsectWingbeat": (30_000, 22, 200),
    "FaceDetection": (5890, 62, 144),
    "PEMS-SF": (267, 144, 963),
    "DuckDuckGeese": (50, 270, 1345),
    "MotorImagery": (278, 3000, 64),
}
GROWTH = {
    "base": (1000, 500, 3),
    "ten times the series": (10_000, 500, 3),
    "ten times the length": (1000, 5000, 3),
}
CLASSES = 4


def labelled(shape, seed):
    labels = np.arange(shape[0]) % CLASSES
    x = np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)
    x += np.sin(np.linspace(0, 6, shape[1]) * (1 + labels[:, None]))[..., None]
    return replace(pe.read(x), labels=labels.astype(str))


def classification(shape, steps):
    source = pe.Source("generated", labelled(shape, 0), labelled(shape, 1))
    yield
    model = ProSAR(steps).fit(source.train)
    yield
    pe.evaluate_classification(source, model)
    yield
    pe.nearest_neighbour_baseline(source, pairwise_distance)
    yield


def electricity(shape, steps):
    clients, hours, _ = shape
    rng = np.random.default_rng(0)
    load = np.sin(np.arange(hours)[:, None] * np.pi / 12 + rng.normal(size=clients))
    frame = pd.DataFrame(
        load + rng.normal(size=load.shape), pd.date_range("2012", periods=hours, freq="h")
    )
    source = pe.Source(
        "generated", pe.read(frame.add_prefix("MT_")), None, pe.BENCHMARKS["Electricity"]
    )
    problem = pe.forecasting_problem(source, horizons=(24, 48, 168, 336, 720))
    yield
    model = ProSAR(steps, covariates=problem.covariates, settings={"data.kind": "stream"})
    model.fit(problem.train, validation=problem.validation)
    yield
    pe.evaluate_forecasting(problem, model)
    yield
    pe.forecasting_baselines(problem)
    yield


def timed(job, shape, steps):
    seconds = np.diff([time.perf_counter() for _ in job(shape, steps)])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    note = "pretraining {:.0f} s, prosar and probe {:.0f} s, baselines {:.0f} s".format(*seconds)
    return Timing(seconds.sum(), peak / 2 ** (20 if sys.platform == "darwin" else 10)), note


def run(quick: bool) -> Iterator[Row]:
    cases = [("growth", name, classification, shape) for name, shape in GROWTH.items()]
    cases += [("large data", name, classification, shape) for name, shape in SHAPES.items()]
    cases += [("large data", "Electricity", electricity, (321, 26_304, 1))]
    for work, name, job, shape in cases[:1] if quick else cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            timing, note = pool.submit(timed, job, shape, 2 if quick else None).result()
        yield Row(work, f"{name}, {' x '.join(map(str, shape))}", timing, note=note)
