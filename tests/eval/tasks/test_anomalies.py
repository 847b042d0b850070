import numpy as np
import pytest

from prosar_eval import AnomalyDetector, Interval, anomaly_metrics, read, top_intervals


def signal(steps, seed, anomaly=None):
    rng = np.random.default_rng(seed)
    x = np.sin(np.arange(steps) / 8 + rng.uniform(0, 6)) + 0.03 * rng.normal(size=steps)
    if anomaly:
        x[anomaly : anomaly + 25] = x[anomaly]
    return x[None, :, None]


@pytest.mark.parametrize("steps", [800, 10_000])
def test_a_stuck_sensor_within_the_normal_range_comes_first(encoder, steps):
    data = signal(2000, 1, anomaly=1200)
    data[:, 500:520] = np.nan
    data[:, 1600] = np.nan
    normal = signal(steps, 0)
    normal[:, 300:320] = normal[:, 600] = np.nan
    scores = AnomalyDetector(encoder(lags=16)).fit(normal).score(data)
    np.testing.assert_array_equal(np.isnan(scores), np.isnan(data[..., 0]))
    assert any(1200 <= found.peak < 1245 for found in top_intervals(scores, top=2))


@pytest.mark.parametrize("reference_rows", [1500, 2000])
def test_a_file_is_not_excused_by_its_own_rows(encoder, reference_rows):
    data = signal(2000, 1, anomaly=1200)
    scores = AnomalyDetector(encoder(lags=16)).fit(data[:, :reference_rows]).score(data)
    assert 1200 <= top_intervals(scores)[0].peak < 1245


def test_the_first_steps_are_not_anomalous_for_lacking_a_past(encoder):
    scores = AnomalyDetector(encoder(lags=16)).fit(signal(1000, 0)).score(signal(1000, 1))
    assert scores[0, :30].max() < 2 * np.median(scores)


def test_a_later_date_is_not_anomalous(plant, encoder):
    normal, later = plant(1000), plant(400, seed=1)
    detector = AnomalyDetector(encoder(covariates=7)).fit(normal)
    assert detector.predict(later.shift(200, freq="D")).mean() < 0.02


def test_the_odd_series_of_a_collection_is_found(waves, encoder):
    x = waves(40, noise=0.05, classes=1)[0]
    x[17, 20:26] *= -1
    assert top_intervals(AnomalyDetector(encoder()).fit(x).score(x))[0].series == 17


def test_the_archives_anomaly_is_found(real_data, encoder):
    train, test = (
        read(real_data / f"anomaly/InternalBleeding16_{s}.csv") for s in ("TRAIN", "TEST")
    )
    scores = AnomalyDetector(encoder(features=64, lags=32)).fit(train).score(test)
    assert 4187 - 100 <= top_intervals(scores)[0].peak <= 4198 + 100
    assert anomaly_metrics(scores, test.step_labels)["roc_auc"] > 0.9


def test_intervals_are_ranked_and_an_event_is_reported_once():
    scores = np.zeros((2, 30))
    scores[0, 4:10] = [1, 6, 8, 2, 5, 1]
    scores[1, 28:] = [np.nan, 3]
    assert top_intervals(scores) == [Interval(0, 5, 7, 6, 8.0), Interval(1, 29, 30, 29, 3.0)]
    assert top_intervals(np.ones((1, 9))) == []


def test_measures_by_hand():
    measures = anomaly_metrics(np.array([[0.1, 0.4, 0.35, 0.8, np.nan]]), [[0, 0, 1, 1, 1]])
    assert measures == pytest.approx({"roc_auc": 0.75, "average_precision": 5 / 6})
    with pytest.raises(ValueError, match="both normal"):
        anomaly_metrics(np.ones((1, 3)), np.zeros((1, 3)))


def test_too_little_normal_data_is_refused(encoder):
    with pytest.raises(ValueError, match="10 observed steps"):
        AnomalyDetector(encoder()).fit(signal(10, 0))
