import subprocess
import sys

import prosar_models


def test_a_subpackage_loads_without_the_estimator():
    code = "import sys, prosar_models.forecasting; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "prosar_models.forecasting" in loaded
    assert not {"sklearn", "prosar_models.estimator"} & set(loaded)


def test_every_public_name_is_there():
    for name in prosar_models.__all__:
        assert getattr(prosar_models, name)
        assert name in dir(prosar_models)
    assert not hasattr(prosar_models, "unknown")
