import subprocess
import sys

import pytest

import prosar
import prosar_eval
from prosar_cli import figures
from prosar_models import ProSAR


@pytest.mark.parametrize("package", [prosar, prosar_eval, figures])
def test_every_public_name_can_be_imported(package):
    for name in package.__all__:
        assert getattr(package, name) is not None
    assert not hasattr(package, "nonsense")


def test_prosar_gives_the_members_own_objects():
    assert (prosar.ProSAR, prosar.read) == (ProSAR, prosar_eval.read)


def test_reading_loads_neither_torch_nor_scikit_learn():
    program = (
        "import sys; from prosar import read; read([[1.0], [2.0]]); "
        "print(sorted({'torch', 'sklearn'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
