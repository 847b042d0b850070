"""Files as earlier releases stored them, with the answers that they gave. See `make.py`."""

import shutil
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def _extracted(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp(name)
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def frozen(tmp_path_factory):
    """A folder, not to be changed, of data files, `runs/`, saved `tasks/` and their `answers/`."""
    return _extracted("checkpoint3-run2", tmp_path_factory)


@pytest.fixture(scope="session")
def latest(tmp_path_factory):
    """The same files, in the formats that are written today."""
    return _extracted("checkpoint4-run3", tmp_path_factory)


@pytest.fixture(scope="session", params=["frozen", "latest"])
def sample(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def first_classifier(tmp_path_factory):
    return _extracted("classifier1", tmp_path_factory)


@pytest.fixture
def project(frozen, tmp_path, monkeypatch):
    """Work in a copy of `frozen`, as if its runs had been made there: they hold absolute paths."""
    folder = shutil.copytree(frozen, tmp_path / "project")
    for path in (folder / "runs").rglob("*.json"):
        path.write_text(path.read_text().replace("/PROJECT", folder.as_posix()))
    monkeypatch.chdir(folder)
    return folder
