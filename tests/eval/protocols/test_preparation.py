import numpy as np
import pytest
from scipy.stats import ttest_rel

from prosar_eval import Dataset, PreparedDataset, Source, average_ranks
from prosar_eval.protocols.segments import segment_overlap
from prosar_eval.protocols.summary import compare


def numbered(series, steps, labels=None):
    values = np.arange(series * steps, dtype=float).reshape(series, steps, 1)
    return Source("numbers", Dataset(values, labels=labels), None, None)


def test_pretraining_sees_no_test_row_and_no_test_series():
    stream = PreparedDataset(numbered(1, 200), kind="stream", holdout="test").pretraining
    assert (stream.train.max(), stream.validation.max()) == (119, 159)
    labelled = numbered(20, 5, np.array(["a", "b"] * 10))
    prepared = PreparedDataset(labelled, kind="collection", holdout="test")
    assert sorted(prepared.split.test.labels) == list("aaabbb")
    assert len(prepared.pretraining.train) == 14
    assert not np.isin(prepared.split.test.values, prepared.pretraining.train).any()


def test_an_encoder_that_could_see_the_test_rows_is_not_scored():
    with pytest.raises(ValueError, match="holdout='test'"):
        PreparedDataset(numbered(1, 200), kind="stream").score(object())


def test_ranks_follow_the_metric_tie_at_published_precision_and_need_every_dataset():
    methods = {
        "a": {"x": {0: 0.9001}, "y": {0: 0.5, 1: 0.7}},
        "b": {"x": {None: 0.9}, "y": {None: 0.7}},
        "c": {"x": {0: 1.0}},
    }
    assert average_ranks(methods, ["x", "y"], "accuracy") == {"a": 1.75, "b": 1.25}
    assert average_ranks(methods, ["x", "y"], "mse") == {"a": 1.25, "b": 1.75}


def test_the_margin_between_seeds_is_that_of_the_paired_t_test():
    ours, theirs = [0.50, 0.55, 0.47], [0.60, 0.62, 0.52]
    gain, margin = compare(dict(enumerate(ours)), dict(enumerate(theirs)), "mse")
    interval = ttest_rel(theirs, ours).confidence_interval()
    assert (gain - margin, gain + margin) == pytest.approx(interval)


def test_segments_that_are_the_truth_overlap_it_wholly_and_moved_ones_hardly():
    truth = np.tile(np.arange(100) < 10, (50, 1))
    found, chance = segment_overlap(truth, truth)
    assert found == 1
    assert chance < 0.2
