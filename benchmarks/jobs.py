"""The gain from `--jobs 2`: `python -m benchmarks.jobs [OPTIONS OF eval]`, on two idle cores.

It times `prosar eval nine` with one job on one thread, and then with two. It needs PROSAR_DATA.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(jobs: int, arguments: list[str]) -> tuple[float, list[dict]]:
    """The seconds that the whole command takes in an empty folder, and its rows."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    data = {"PROSAR_DATA": str(Path(os.environ["PROSAR_DATA"]).resolve())}
    options = ["--jobs", str(jobs), "--json", "rows.json"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "prosar_cli", "eval", *arguments, *options],
            cwd=folder,
            env=os.environ | threads | data,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return time.perf_counter() - start, json.loads(Path(folder, "rows.json").read_text())


if __name__ == "__main__":
    timed(1, ["demo", "--steps", "1"])  # compiles and caches the kernels
    one, rows = timed(1, ["nine", *sys.argv[1:]])
    two, parallel_rows = timed(2, ["nine", *sys.argv[1:]])
    print(f"one job: {one:.0f} s; two: {two:.0f} s; {one / two:.2f} times as fast")
    print(f"the same rows: {rows == parallel_rows}")
