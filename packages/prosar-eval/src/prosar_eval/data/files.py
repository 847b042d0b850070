"""The one way in which files are written: whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path, whose file replaces `path` if the block succeeds.

    The temporary name is unique and keeps the suffix, by which many writers choose a format. It
    lies beside the target, so it gets that folder's usual rights; a file that is replaced keeps
    its own. A symbolic link is followed, and missing folders are made.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".writing-{secrets.token_hex(8)}{Path(path).suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(OSError):  # the file may be new, or on a drive without rights
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.strerror and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
