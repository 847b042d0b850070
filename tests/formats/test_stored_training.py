"""A stream's checkpoint of format 3 is stored again without its forecasting network."""

from numpy.testing import assert_array_equal
from safetensors.torch import load_file

from prosar_eval import read
from prosar_models import ProSAR


def test_only_the_forecasting_network_is_lost(frozen, tmp_path):
    model = ProSAR.load(frozen / "runs/plant", device="cpu")
    model.save(tmp_path / "now")
    then, now = load_file(frozen / "runs/plant/model.safetensors"), load_file(tmp_path / "now")
    dropped = {name for name in then if ".window_network." in name}
    assert dropped
    assert now.keys() == then.keys() - dropped
    assert all(now[name].equal(then[name]) for name in now)
    again, data = ProSAR.load(tmp_path / "now", device="cpu"), read(frozen / "today.csv")
    assert again.history_ == model.history_
    assert_array_equal(again.transform(data), model.transform(data))
