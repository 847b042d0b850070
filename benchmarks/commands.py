"""Whole `prosar` processes, start-up included, as a user waits for them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, Timing
from prosar_eval import NINE, locate

_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_CHANNELS = 6
_SERIES_STEPS = 100


def time_commands(
    folder: Path, *commands: str, program: tuple[str, ...] = ("-m", "prosar_cli")
) -> Timing:
    """The total time of the commands, and the peak memory of the largest."""
    environment = os.environ | {"PROSAR_OFFLINE": "1"}
    if data := environment.get("PROSAR_DATA"):
        environment["PROSAR_DATA"] = str(Path(data).resolve())
    start, peak = time.perf_counter(), 0
    for command in commands:
        arguments = [sys.executable, *program, *command.split()]
        with subprocess.Popen(
            arguments, cwd=folder, env=environment, stdout=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"prosar {command} failed")
        peak = max(peak, usage.ru_maxrss)
    return Timing(time.perf_counter() - start, peak / _MAXRSS_PER_MB)


def write_files(folder: Path, rows: int) -> None:
    """A recording, a stretch of it as a query, and as many rows of labelled series."""
    rng, step = np.random.default_rng(0), np.arange(rows)[:, None]
    names = [f"sensor{i}" for i in range(_CHANNELS)]
    noise = 0.2 * rng.normal(size=(rows, _CHANNELS))
    plant = pd.DataFrame(np.sin(step / np.arange(3, 3 + _CHANNELS)) + noise, columns=names)
    plant.insert(0, "date", pd.date_range("2020-01-01", periods=rows, freq="min"))
    plant.to_csv(folder / "plant.csv", index=False, float_format="%.4f")
    plant[100:300].to_csv(folder / "query.csv", index=False, float_format="%.4f")

    series, within = np.divmod(step[:, 0], _SERIES_STEPS)
    cases = pd.DataFrame(np.sin(within / (3 + series % 4))[:, None] + noise, columns=names)
    cases = cases.assign(id=series, time=within, label=series % 4)
    cases.to_csv(folder / "cases.csv", index=False, float_format="%.4f")


def _tasks(folder: Path, rows: int, steps: str) -> Iterator[Row]:
    write_files(folder, rows)
    plant = "runs/plant plant.csv --out out.csv"
    commands = {
        "data inspect": "data inspect plant.csv",
        "pretrain, a recording": f"pretrain plant.csv {steps}",
        "pretrain, labelled series": f"pretrain cases.csv {steps}",
        "embed": f"embed {plant}",
        "embed --per step": "embed runs/plant plant.csv --per step --out out.npy",
        "forecast": f"forecast {plant} --horizon 24",
        "anomalies": f"anomalies {plant}",
        "segments": f"segments {plant}",
        "search": f"search {plant} --query query.csv --dtw",
        "motifs": f"motifs {plant}",
        "classify": "classify runs/cases cases.csv --out out.csv",
        "cluster": "cluster runs/cases cases.csv --out out.csv",
    }
    case, timings = f"{rows:,} rows of {_CHANNELS} channels", {}
    for work, command in commands.items():
        timings[work] = time_commands(folder, command)
        note = f"{timings[work].seconds / timings['data inspect'].seconds:.1f} times data inspect"
        yield Row(work, case, timings[work], note=note)
    bare = min(time_commands(folder, "", program=("-c", "import torch")).seconds for _ in range(3))
    for work in ("embed", "forecast", "anomalies", "classify"):
        again = time_commands(folder, commands[work])
        note = f"{again.seconds / bare:.1f} times a bare import of torch"
        yield Row(f"{work}, as saved", case, again, note=note)


def run(quick: bool) -> Iterator[Row]:
    steps = "--steps 2" if quick else ""
    note = "two training steps" if quick else ""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        time_commands(
            folder, "eval demo --steps 1 --methods 1nn-dtw"
        )  # compiles and caches the kernels
        best = min(time_commands(folder, "--help").seconds for _ in range(5))
        # A child's peak memory is never below this process's, which is more than --help needs.
        yield Row("--help", "best of five", Timing(best))
        demo = time_commands(folder, f"eval demo --fresh {steps}")
        yield Row("eval", "demo", demo, note=note)
        if not quick and locate("etth1"):
            yield Row(
                "pretrain and eval", "ETTh1", time_commands(folder, "pretrain etth1", "eval etth1")
            )
        if not quick and all(map(locate, NINE)):
            yield Row(
                "eval uea", "the nine, one seed", time_commands(folder, "eval uea --datasets nine")
            )
        for rows in (2_000,) if quick else (2_000, 500_000):
            (folder / str(rows)).mkdir()
            yield from _tasks(folder / str(rows), rows, steps)
