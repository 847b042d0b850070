"""Finding a stored sweep, for `viz sensitivity` and `plot_sensitivity`."""

from pathlib import Path

from prosar_cli.experiments.sweeps import SWEEPS, Sweep
from prosar_cli.runs import Run


def find_sweep(path: Path | None = None) -> Sweep:
    """The sweep in a file, or the newest on a run's dataset, or the newest of all."""
    if path is not None and path.is_file():
        return Sweep.read(path)
    dataset = None if path is None else Run.open(path).name
    for file in sorted(SWEEPS.glob("*.json"), key=lambda file: -file.stat().st_mtime):
        if dataset in (None, (sweep := Sweep.read(file)).dataset):
            return sweep
    subject = "" if dataset is None else f" of {dataset}"
    raise FileNotFoundError(f"{SWEEPS} holds no sweep{subject}; make one with `prosar sweep DATA`")
