"""Which folder under `runs/` belongs to a file."""

from contextlib import suppress
from pathlib import Path

from prosar_cli.output.files import RUNS
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.folder import Run, in_any_case
from prosar_eval import BENCHMARKS
from prosar_eval.data.packed import PACKED

_NOT_RUNS = ("results", "sweeps")


def default_folder(data: str) -> Path:
    """`runs/<name>`, for a dataset's name, a file or a folder."""
    path = Path(data).expanduser().absolute()
    name = path.resolve().name if path.is_dir() else path.stem
    if path.suffix.lower() in PACKED:
        name = Path(name).stem
    return in_any_case(RUNS / (f"{name}-run" if name.lower() in _NOT_RUNS else name))


def home_of(data: DataSpec) -> tuple[Path, Run | None]:
    """The folder of a file's own run, and that run if it exists.

    It is `runs/NAME` or, where files share a name, `runs/NAME-2` and so on.
    """
    usual = default_folder(data.source.lower() if data.source in BENCHMARKS else data.source)
    folder, number = usual, 1
    while folder.is_file() or any(folder.glob("[!.]*")):
        with suppress(OSError, ValueError):  # what is not a readable run is left alone
            if (run := Run.open(folder)).data.source == data.source:
                return folder, run
        number += 1
        folder = usual.with_name(f"{usual.name}-{number}")
    return folder, None
