import errno
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from sklearn.base import clone

from prosar_models import ProSAR


def assert_same_files(first, second):
    torch.testing.assert_close(load_file(first), load_file(second), rtol=0, atol=0)


def test_a_saved_model_comes_back_whole(series, model, tmp_path):
    model.save(tmp_path / "model")
    loaded = ProSAR.load(tmp_path / "model", device="cpu")
    assert loaded.get_params() == model.get_params()
    assert loaded.history_ == model.history_
    np.testing.assert_array_equal(loaded.prototypes_, model.prototypes_)
    np.testing.assert_array_equal(loaded.early().transform(series), model.early().transform(series))
    np.testing.assert_array_equal(loaded.transform(series), model.transform(series))


def test_train_save_load_and_train_on_equals_one_run(series, model, tmp_path):
    clone(model).set_params(steps=7).fit(series).save(tmp_path / "first")
    loaded = ProSAR.load(tmp_path / "first", device="cpu").set_params(steps=12)
    loaded.fit(series, resume=True).save(tmp_path / "broken")
    model.save(tmp_path / "unbroken")
    assert_same_files(tmp_path / "broken", tmp_path / "unbroken")


def test_an_interrupted_run_with_validation_resumes_to_the_same_weights(stream, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    model = ProSAR(42, device="cpu", settings={"train.batch_size": 4, "data.window": 30})
    data = {"X": stream[:, :500], "validation": stream[:, 500:]}
    clone(model).fit(**data, checkpoint=tmp_path / "unbroken")
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            clone(model).fit(
                **data, checkpoint=tmp_path / "broken", resume=True, callbacks=[interrupt]
            )
    assert ProSAR.load(tmp_path / "broken").steps_done_ == 30
    clone(model).fit(**data, checkpoint=tmp_path / "broken", resume=True)
    assert_same_files(tmp_path / "broken", tmp_path / "unbroken")


def test_resuming_with_other_data_or_settings_is_refused(series, model, tmp_path):
    model.save(tmp_path)
    with pytest.raises(ValueError, match="data differs"):
        clone(model).fit(series + 1, checkpoint=tmp_path, resume=True)
    other = clone(model).set_params(settings={"loss.intra": 7})
    with pytest.raises(ValueError, match=r"loss\.intra was .* and is now 7"):
        other.fit(series, checkpoint=tmp_path, resume=True)


def test_a_full_disk_leaves_the_last_good_checkpoint(series, model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    model.save(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        model.untrained().save(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["model.safetensors"]
    np.testing.assert_array_equal(ProSAR.load(tmp_path).transform(series), model.transform(series))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b'step\\":12', b'step\\":13'),
        lambda data: b"",
        lambda data: pickle.dumps({"weights": 1}),
    ],
    ids=["cut short", "one bit", "edited record", "empty", "a pickle"],
)
def test_a_damaged_file_is_refused_by_name(damage, model, tmp_path):
    file = tmp_path / "mine"
    model.save(file)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match="mine is damaged"):
        ProSAR.load(file)


def test_threads_saving_to_one_path_leave_one_whole_model(model, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.save, [tmp_path] * 8))
    assert [file.name for file in tmp_path.iterdir()] == ["model.safetensors"]
    assert ProSAR.load(tmp_path).history_ == model.history_


def test_a_later_format_asks_for_an_upgrade(model, tmp_path):
    model.save(tmp_path / "now")
    with safe_open(tmp_path / "now", "pt") as stored:
        header = stored.metadata() | {"prosar_format": "99"}
    save_file(load_file(tmp_path / "now"), tmp_path / "later", header)
    with pytest.raises(ValueError, match=r"format '99'.*upgrade"):
        ProSAR.load(tmp_path / "later")


@pytest.mark.parametrize(("folder", "patterns"), [("format1", 0), ("format2", 48), ("format4", 16)])
def test_a_stored_checkpoint_opens_and_trains_on(folder, patterns):
    stored = Path(__file__).parent / folder
    model, expected = ProSAR.load(stored, device="cpu"), np.load(stored / "expected.npz")
    assert model.config_.patterns.features == patterns
    x = expected["x"]
    assert list(model.feature_names_in_) == ["flow", "heat"]
    np.testing.assert_allclose(model.transform(x), expected["embedding"], atol=1e-4)
    np.testing.assert_allclose(model.prototypes_, expected["prototypes"])
    assert model.set_params(steps=13).fit(x, resume=True).steps_done_ == 13
