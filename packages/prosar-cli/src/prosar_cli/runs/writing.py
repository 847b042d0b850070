"""Making a run folder: one writer at a time, and an earlier run kept until the new is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from prosar_cli.output.files import MODEL, RECORD, check_folder
from prosar_cli.runs.folder import NEXT, Run, is_run, weights_hash
from prosar_cli.runs.tasks import forget_pretrained

_LOCK = ".lock"
# Long enough for a task to renew the record of the run, while pretraining holds it far longer.
_LOCK_SECONDS = 0.2


def earlier_run(folder: Path, *, may_replace: bool) -> Run | None:
    """The run in `folder`, or its unfinished replacement. Raises if the folder is not for us."""
    check_folder(folder)
    if not (folder / RECORD).exists():
        if any(not path.name.startswith(".") for path in folder.glob("*")):
            raise FileExistsError(f"{folder} holds files and is not a run; name another --out")
        return None
    if (folder / MODEL).exists() and not may_replace:
        raise FileExistsError(
            f"{folder} already holds a run; use --resume if it was interrupted, "
            "--overwrite to replace it, or another --out"
        )
    run = Run.open(folder)  # another tool's run.json is refused here
    following = Run.open(folder / NEXT) if (folder / NEXT / RECORD).exists() else run
    already_moved = run.weights != "" and following.weights == run.weights
    return run if already_moved else following


def write_without_model(run: Run) -> None:
    """Write or renew a file's run that has no weights, unless pretraining has since begun there."""
    with _locked(run.folder):
        earlier = Run.open(run.folder) if is_run(run.folder) else run
        if not earlier.is_pretrained:
            replace(run, data=replace(run.data, known=run.data.known or earlier.data.known)).write()


@contextmanager
def writing(run: Run, *, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Give the path of the weights to a block that trains them, and then finish the run."""
    folder = run.folder
    with _locked(folder):
        earlier = earlier_run(folder, may_replace=resume or overwrite)
        same_file = earlier is not None and earlier.data.source == run.data.source
        if earlier and not (earlier.is_pretrained or same_file or overwrite):
            raise FileExistsError(
                f"{folder} is the run of {earlier.data.source}; use --overwrite or another --out"
            )
        draft = _draft(run, earlier, resume=resume)
        try:
            draft.write()
            yield draft.model_path
        except Exception:
            if not draft.model_path.exists():
                _withdraw(draft, earlier)
            raise
        replace(draft, finished=True, weights=weights_hash(draft.model_path)).write()
        forget_pretrained(run, everything=not same_file)
        if draft.folder != folder:
            # Renaming needs no space. After a kill between the two, `Run.open` reads NEXT's record.
            for name in (MODEL, RECORD):
                (draft.folder / name).replace(folder / name)
            shutil.rmtree(draft.folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(timeout=_LOCK_SECONDS)
    except Timeout:
        raise OSError(f"another command is writing {folder}; wait for it to end") from None
    with held:
        yield


def _draft(run: Run, earlier: Run | None, *, resume: bool) -> Run:
    """`run` in the folder where it is trained: NEXT, if it replaces weights."""
    if resume and earlier and earlier.model_path.exists():
        return replace(run, folder=earlier.folder, code=earlier.code)
    following = run.folder / NEXT
    if earlier and earlier.folder == run.folder and following.exists():
        earlier.write()  # its record may still be in NEXT
    shutil.rmtree(following, ignore_errors=True)
    return replace(run, folder=following) if run.model_path.exists() else run


def _withdraw(draft: Run, earlier: Run | None) -> None:
    """Leave no trace of a training that failed before it saved anything."""
    with suppress(OSError):
        if earlier and not earlier.is_pretrained:
            earlier.write()
            return
        (draft.folder / RECORD).unlink(missing_ok=True)
        (draft.folder / _LOCK).unlink(missing_ok=True)
        draft.folder.rmdir()
