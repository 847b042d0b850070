"""JSON files, and the checks that come before any write."""

import json
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from prosar_eval.data.files import atomic

RUNS = Path("runs")
LATEST = RUNS / "latest.json"
RECORD, MODEL, RESULTS = "run.json", "model.safetensors", "results.json"
CLASSIFIER, TASKS = "classifier.npz", "task-cache"
_OF_A_RUN = (RECORD, MODEL, RESULTS, CLASSIFIER, TASKS)


def write_json(path: Path, content: object) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


@contextmanager
def read_json(path: Path) -> Iterator[Any]:
    """Give a file's content to a block that unpacks it; a wrong structure is refused by name."""
    try:
        yield json.loads(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise ValueError(f"{path} is damaged ({fault}); restore or delete it") from error
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}); restore or delete it") from error


def check_format(path: Path, found: object, supported: int) -> None:
    if found not in range(1, supported + 1):
        raise ValueError(
            f"{path} has format {found!r} and this version reads up to {supported}; upgrade prosar"
        )


def check_folder(folder: Path) -> None:
    """Raise unless files can be made in `folder`, which need not exist yet."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise OSError(f"cannot write in {folder}: {error.strerror}; choose another path") from error


def check_output(
    path: Path, *, suffixes: Collection[str] = (), inputs: Iterable[Path | str | None] = ()
) -> None:
    """Raise now, before any work, unless `path` can be written and is none of `inputs`."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")
    real = Path(os.path.realpath(path))
    if real.exists() and not real.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file; name a file")
    if real.exists() and any(p and Path(p).exists() and real.samefile(p) for p in inputs):
        raise ValueError(f"{path} is an input and would be overwritten; name another file")
    own = [part for part in (real, real.parent) if part.name.lower() in _OF_A_RUN]
    if any((part.parent / RECORD).exists() for part in own) or real == LATEST.resolve():
        raise ValueError(f"{path} is one of a run's own files; name another file")
    check_folder(real.parent)
