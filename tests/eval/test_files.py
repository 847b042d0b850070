import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from prosar_eval.data.files import atomic


def write(path, text):
    with atomic(path) as draft:
        draft.write_text(text)


def test_a_failed_write_keeps_the_old_content_and_names_the_target(tmp_path):
    def fill_the_disk():
        with atomic(tmp_path / "a.csv") as draft:
            draft.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    write(tmp_path / "a.csv", "old")
    with pytest.raises(OSError, match=r"a\.csv"):
        fill_the_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_two_threads_that_save_to_one_path_both_succeed(tmp_path):
    both_writing = Barrier(2, timeout=60)

    def save(text):
        with atomic(tmp_path / "a.txt") as draft:
            draft.write_text(text)
            both_writing.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save, ["first", "second"]))
    assert [path.read_text() for path in tmp_path.iterdir()] in (["first"], ["second"])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX rights and links")
def test_rights_and_links_are_as_after_a_plain_write(tmp_path):
    (tmp_path / "plain").touch()
    write(file := tmp_path / ("long" * 60), "a")
    assert file.stat().st_mode == (tmp_path / "plain").stat().st_mode
    file.chmod(0o600)
    (link := tmp_path / "link").symlink_to(file)
    write(link, "b")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("b", 0o600)
    assert link.is_symlink()
