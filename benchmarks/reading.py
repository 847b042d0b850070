"""Reading `.ts` against aeon's loader, on generated files of the archive's shapes."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from aeon.datasets import load_from_ts_file

from benchmarks.harness import Row, measure
from prosar_eval import read

# Series, steps, channels, and whether lengths vary.
SMALL = {
    "PenDigits": (7494, 8, 2, False),
    "JapaneseVowels": (270, 26, 12, True),
    "Cricket": (108, 1197, 6, False),
}
LARGE = {
    "EigenWorms": (128, 17984, 6, False),
    "InsectWingbeat": (30000, 22, 200, True),
}
DISTINCT_SERIES = 32


def write_ts(path: Path, series: int, steps: int, channels: int, unequal: bool) -> None:
    """A few random series over and over: as slow to read as any, and quick to write."""
    rng = np.random.default_rng(0)
    lengths = np.linspace(steps // 3 if unequal else steps, steps, DISTINCT_SERIES, dtype=int)
    cases = [
        ":".join(
            ",".join(map(str, row)) for row in rng.normal(size=(channels, n)).round(6).tolist()
        )
        for n in lengths
    ]
    with path.open("w") as file:
        file.write(
            f"@problemName Generated\n@timeStamps false\n@missing false\n@univariate false\n"
            f"@dimensions {channels}\n@equalLength {str(not unequal).lower()}\n"
            "@classLabel true 0 1\n@data\n"
        )
        file.writelines(f"{cases[i % len(cases)]}:{i % 2}\n" for i in range(series))


def compare(path: Path, name: str) -> Row:
    ours = measure(partial(read, path))
    peer = measure(partial(load_from_ts_file, str(path)))
    data, (cases, labels) = ours.answer, peer.answer
    np.testing.assert_array_equal(data.labels, labels)
    for values, length, case in zip(data.values, data.lengths, cases, strict=True):
        if not np.array_equal(values[:length], case.T):
            raise AssertionError(f"{name}: the two readers disagree")
    shape = " x ".join(map(str, data.values.shape))
    note = f"the array takes {data.values.nbytes / 2**20:.0f} MB"
    ours, peer = replace(ours, answer=None), replace(peer, answer=None)
    return Row("reading .ts", f"{name}, {shape}", ours, peer, "aeon", note)


def run(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "Generated.ts"
        for name, shape in (SMALL if quick else SMALL | LARGE).items():
            write_ts(path, *shape)
            yield compare(path, name)
