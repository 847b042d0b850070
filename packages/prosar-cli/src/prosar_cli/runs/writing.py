"""Making a run folder: one writer at a time, and an earlier run kept until the new is whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from prosar_cli.output.files import MODEL, RECORD, check_folder
from prosar_cli.runs.folder import NEXT, Run, weights_hash

_LOCK = ".lock"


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
    return run if following.weights == run.weights != "" else following


@contextmanager
def writing(run: Run, *, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Give the path of the weights to a block that trains them, and then finish the run."""
    folder = run.folder
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise OSError(f"another command is writing {folder}; wait for it to end") from None
    with held:
        earlier = earlier_run(folder, may_replace=resume or overwrite)
        if resume and earlier and earlier.model_path.exists():
            draft = replace(run, folder=earlier.folder, code=earlier.code)
        else:
            if earlier and earlier.folder == folder and (folder / NEXT).exists():
                earlier.write()  # its record may still be in NEXT
            shutil.rmtree(folder / NEXT, ignore_errors=True)
            draft = replace(run, folder=folder / NEXT) if run.model_path.exists() else run
        try:
            draft.write()
            yield draft.model_path
        except Exception:
            if not draft.model_path.exists():
                with suppress(OSError):
                    (draft.folder / RECORD).unlink(missing_ok=True)
                    (draft.folder / _LOCK).unlink(missing_ok=True)
                    draft.folder.rmdir()
            raise
        replace(draft, finished=True, weights=weights_hash(draft.model_path)).write()
        run.classifier_path.unlink(missing_ok=True)
        run.results_path.unlink(missing_ok=True)
        shutil.rmtree(run.tasks_folder, ignore_errors=True)
        if draft.folder != folder:
            # Renaming needs no space. After a kill between the two, `Run.open` reads NEXT's record.
            for name in (MODEL, RECORD):
                (draft.folder / name).replace(folder / name)
            shutil.rmtree(draft.folder, ignore_errors=True)
