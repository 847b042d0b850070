import contextlib
import io
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from prosar_cli.app import main


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    def refused(self, *words):
        """Whether the command failed with one line that holds all of `words`."""
        lines = self.err.splitlines()
        return self.code != 0 and len(lines) == 1 and all(word in lines[0] for word in words)


def _call(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        main([str(argument) for argument in arguments])
    return Outcome(stopped.value.code, out.getvalue(), err.getvalue())


def _plant(rows=600):
    """An hourly recording with a daily cycle; the two channels are on very different scales."""
    rng, angle = np.random.default_rng(0), 2 * np.pi * np.arange(rows) / 24
    return pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=rows, freq="h"),
            "flow": 1000 + 50 * np.sin(angle) + rng.normal(size=rows),
            "drift": -2 + 0.5 * np.cos(angle) + 0.01 * rng.normal(size=rows),
        }
    )


def _gestures(series=24, seed=0, labels=("up", "down")):
    """A long table of rising and falling series."""
    rng, ramp = np.random.default_rng(seed), np.linspace(-1, 1, 20)
    return pd.concat(
        pd.DataFrame(
            {
                "id": f"g{seed}-{i:02}",
                "time": np.arange(len(ramp)),
                "x": (-1) ** i * ramp + 0.1 * rng.normal(size=len(ramp)),
                "label": labels[i % 2],
            }
        )
        for i in range(series)
    )


@pytest.fixture
def make_plant():
    return _plant


@pytest.fixture
def make_gestures():
    return _gestures


@pytest.fixture
def prosar(tmp_path, monkeypatch):
    """Run a command in this process, in an empty directory, with no named data and no network."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROSAR_OFFLINE", "1")
    monkeypatch.setenv("PROSAR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PROSAR_DATA", str(tmp_path / "named"))
    return _call


@pytest.fixture
def ok(prosar):
    """Run a command that must succeed, and give what it printed."""

    def run(*arguments):
        outcome = prosar(*arguments)
        assert (outcome.code, outcome.err) == (0, ""), outcome
        return outcome.out

    return run


@pytest.fixture
def own_files(tmp_path):
    _plant().to_csv(tmp_path / "plant.csv", index=False)
    _gestures().to_csv(tmp_path / "gestures.csv", index=False)


@pytest.fixture(scope="session")
def _pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    with contextlib.chdir(folder):
        for name, table in (("plant", _plant()), ("gestures", _gestures())):
            table.to_csv(f"{name}.csv", index=False)
            assert _call("pretrain", f"{name}.csv", "--steps", 2).code == 0
    return folder


@pytest.fixture
def own_runs(_pretrained, tmp_path):
    """Copies of plant.csv and gestures.csv, and of their runs, runs/plant and runs/gestures."""
    shutil.copytree(_pretrained, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def named_data(tmp_path):
    """Tiny stand-ins for three UEA sets; Epilepsy's is damaged."""
    for seed, name in enumerate(["Libras", "ERing", "Epilepsy"]):
        folder = tmp_path / "named" / "uea" / name
        folder.mkdir(parents=True)
        for offset, split in enumerate(["TRAIN", "TEST"]):
            cases = _gestures(12, 2 * seed + offset).groupby("id")
            lines = [f"{','.join(map(str, case.x))}:{case.label.iloc[0]}" for _, case in cases]
            body = "what:is:this" if name == "Epilepsy" else "\n".join(lines)
            (folder / f"{name}_{split}.ts").write_text(f"@classLabel true up down\n@data\n{body}\n")
