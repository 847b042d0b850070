import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch import nn

from prosar_eval import AnomalyDetector, Classifier, Forecaster, search
from prosar_models import InstanceLoss, Loss, NTXentLoss, ProSAR, TS2VecEncoder, export_onnx


class Convolutions(nn.Module):
    """It sees the future, draws random numbers and keeps running statistics."""

    def __init__(self, width=6):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(2, width, 3, padding=1),
            nn.BatchNorm1d(width),
            nn.Dropout(0.2),
            nn.Conv1d(width, width, 3, padding=1),
        )

    def forward(self, x):
        return self.layers(x.mT).mT


class Positional(nn.Module):
    """It takes series of one length only."""

    def __init__(self, time):
        super().__init__()
        self.linear, self.table = nn.Linear(2, 4), nn.Parameter(torch.randn(time, 4))

    def forward(self, x):
        return self.linear(x) + self.table


class CausalPositional(nn.Module):
    """It takes series of up to 24 steps."""

    reach = 24

    def __init__(self):
        super().__init__()
        self.linear, self.table = nn.Linear(2, 4), nn.Embedding(24, 4)

    def forward(self, x):
        return (self.linear(x) * self.table(torch.arange(x.shape[1]))).cumsum(dim=1)


class Level(Loss):
    def attach(self, encoder, channels):
        self.linear = nn.Linear(encoder.features, channels)

    def forward(self, batch):
        return (self.linear(batch.series_tokens) - batch.x.nan_to_num()).square().mean()


def rescale(x, generator):
    return x * (1 + 0.2 * torch.randn(len(x), 1, 1, generator=generator) / x.std())


def agreement(batch):
    return torch.dist(*batch.z.chunk(2))


def own(steps=4):
    torch.manual_seed(0)
    losses = [InstanceLoss(), Level(2), agreement]
    return ProSAR(steps, device="cpu", encoder=Convolutions(), augment=rescale, losses=losses)


@pytest.fixture(scope="module")
def fitted(series):
    return own().fit(series)


def test_own_parts_are_trained_as_copies_under_their_own_names(series):
    model = own()
    before = copy.deepcopy(model.encoder.state_dict())
    losses = dict(model.fit(series).history_[-1].losses)
    torch.testing.assert_close(model.encoder.state_dict(), before)
    assert list(losses) == ["total", "instance", "Level", "agreement", "decoder"]
    assert losses.pop("total") == pytest.approx(sum(losses.values()) + losses["Level"], rel=1e-4)
    assert model.encode(series).shape == (16, 30, 6)
    assert not np.allclose(model.encode(series), model.untrained().encode(series))


def test_the_trained_encoder_is_public(series, fitted):
    assert isinstance(fitted.encoder_, Convolutions)
    scaled = torch.tensor((series - fitted.mean_) / fitted.scale_, dtype=torch.float32)
    np.testing.assert_allclose(fitted.encoder_(scaled), fitted.encode(series), atol=1e-5)


@pytest.mark.parametrize("time", [30, 450])
def test_an_encoder_of_one_length_trains_and_takes_any(time):
    x = np.random.default_rng(0).normal(size=(8, time, 2))
    model = ProSAR(2, device="cpu", encoder=Positional(time)).fit(x)
    steps = model.encode(x)
    assert not np.allclose(steps, model.untrained().encode(x))
    np.testing.assert_allclose(model.encode(x[:, :7]), steps[:, :7], atol=1e-6)
    longer = np.concatenate([x, x[:, :7]], axis=1)
    np.testing.assert_allclose(model.encode(longer)[:, time:], steps[:, :7], atol=1e-6)
    assert np.isfinite(model.transform([x[0, :7], longer[1]])).all()


def test_a_causal_encoder_with_a_table_sees_each_steps_whole_window(stream):
    model = ProSAR(2, device="cpu", encoder=CausalPositional(), settings={"data.window": 24})
    steps = model.fit(stream).encode(stream, causal=True)
    alone = model.encode(stream[:, 27:51], causal=True)
    np.testing.assert_allclose(steps[:, 50], alone[:, -1], atol=1e-5)


def test_two_views_give_a_simclr_baseline(series):
    batches = []

    def watch(batch):
        batches.append(batch)
        return batch.z.new_zeros(())

    losses = [NTXentLoss(temperature=0.5), watch]
    model = ProSAR(1, device="cpu", augment=rescale, losses=losses, settings={"train.views": 2})
    reported = model.fit(series).history_[-1].losses["ntxent"]
    (batch,) = batches
    for one, other in itertools.combinations((batch.values, batch.x, batch.view), 2):
        gains = one / other
        assert gains[:, 0, 0].std() > 0.05
        torch.testing.assert_close(gains, gains[:, :1, :1].expand_as(gains))
    z = nn.functional.normalize(batch.z.detach())
    scores = (z @ z.T / 0.5).exp().fill_diagonal_(0)
    positives = torch.cat([scores.diag(len(series)), scores.diag(-len(series))])
    expected = -(positives / scores.sum(dim=1)).log().mean()
    assert reported == pytest.approx(expected.item(), rel=1e-4)


def test_an_own_view_is_what_training_sees_and_keeps_gaps(series, fitted):
    x = series.copy()
    x[:, 20:] = np.nan
    view = fitted.explain(x).view
    np.testing.assert_array_equal(np.isnan(view), np.isnan(x))
    ratios = np.diff(view[:, :20], axis=1) / np.diff(x[:, :20], axis=1)
    np.testing.assert_allclose(ratios, np.broadcast_to(ratios[:, :1, :1], ratios.shape), rtol=0.01)
    assert not np.allclose(own().set_params(augment=None).fit(series).encode(x), fitted.encode(x))


def test_clones_pickles_and_saved_files_give_the_same_vectors(series, fitted, tmp_path):
    fitted.save(tmp_path)
    loaded = ProSAR.load(tmp_path, encoder=Convolutions())
    for other in (clone(fitted).fit(series), pickle.loads(pickle.dumps(fitted)), loaded):
        np.testing.assert_array_equal(other.transform(series), fitted.transform(series))


def test_resuming_is_exact_though_the_encoder_has_dropout(series, fitted, tmp_path):
    own(2).fit(series).save(tmp_path)
    parts = {"encoder": Convolutions(), "augment": rescale, "losses": own().losses}
    resumed = ProSAR.load(tmp_path, **parts).set_params(steps=4).fit(series, resume=True)
    np.testing.assert_array_equal(resumed.transform(series), fitted.transform(series))


def test_loading_says_which_part_is_missing_or_wrong(series, model, fitted, tmp_path):
    fitted.save(tmp_path)
    with pytest.raises(ValueError, match=r"own encoder, a Convolutions.*encoder="):
        ProSAR.load(tmp_path)
    with pytest.raises(ValueError, match=r"not those of the stored model: size mismatch"):
        ProSAR.load(tmp_path, encoder=Convolutions(5))
    loaded = ProSAR.load(tmp_path, encoder=Convolutions())
    with pytest.raises(ValueError, match="augment="):
        loaded.explain(series)
    with pytest.raises(ValueError, match="augment was 'rescale'"):
        loaded.set_params(steps=9).fit(series, resume=True)
    model.save(tmp_path)
    with pytest.raises(ValueError, match="not trained with its own encoder"):
        ProSAR.load(tmp_path, encoder=Convolutions())


def test_padding_does_not_reach_a_plain_encoder(series, fitted):
    together = fitted.encode([series[0, :11], series[1]])
    np.testing.assert_allclose(together[0, :11], fitted.encode(series[:1, :11])[0], atol=1e-5)


def test_every_task_works_on_own_parts(series, stream, fitted):
    labels = series.mean(axis=(1, 2)) > np.median(series.mean(axis=(1, 2)))
    assert Classifier(fitted).fit(series, labels).score(series, labels) > 0.9
    assert search(fitted, series, series[3:4], top=1)[0].series == 3
    model = own().set_params(settings={"data.window": 24}).fit(stream)
    forecast = Forecaster(model, horizon=5).fit(stream[:, :-5]).predict().values
    assert np.abs(forecast - stream[:, -5:]).mean() < 0.2
    faulty = stream.copy()
    faulty[0, 600:610] += 3
    assert abs(AnomalyDetector(model).fit(stream[:, :500]).score(faulty).argmax() - 605) < 20


def test_an_own_encoder_is_exported(series, fitted, tmp_path):
    onnxruntime = pytest.importorskip(
        "onnxruntime", reason="onnxruntime has no build for Python 3.15"
    )
    export_onnx(fitted, tmp_path / "own.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "own.onnx")
    exported = session.run(None, {"x": series.astype(np.float32)})[0]
    np.testing.assert_allclose(exported, fitted.transform(series), atol=2e-3)


@pytest.mark.parametrize("encoder", [nn.Identity(), TS2VecEncoder(2, width=4, features=2)])
def test_an_encoder_may_have_no_weights_or_be_one_of_ours(encoder, series):
    assert ProSAR(2, device="cpu", encoder=encoder).fit(series).encode(series).shape == series.shape


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"encoder": "ts2vec"}, "encoder.kind"),
        ({"encoder": nn.Linear(3, 4)}, r"failed on \(2, 30, 2\)"),
        ({"encoder": nn.Flatten()}, r"to \(2, 30, features\)"),
        ({"augment": lambda x, generator: x[:, 1:]}, "input's shape"),
        ({"losses": InstanceLoss()}, "a list"),
        ({"losses": [agreement], "settings": {"loss.temperature": 1}}, "temperature has no effect"),
        ({"augment": rescale, "settings": {"view.warp": 0}}, "view.warp has no effect"),
        ({"encoder": nn.Identity(), "settings": {"encoder.width": 8}}, "width has no effect"),
        ({"encoder": Positional(20)}, "data.window"),
        ({"losses": [lambda batch: batch.z]}, "no axes"),
        ({"encoder": Convolutions(), "settings": {"loss.predict": 1}}, "causal encoder"),
    ],
)
def test_a_wrong_part_is_refused_in_one_line(parts, message, series):
    with pytest.raises(ValueError, match=message) as caught:
        ProSAR(1, device="cpu", **parts).fit(series)
    assert "\n" not in str(caught.value)
