from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from prosar_eval import Dataset, encoder_input, read, search, windows


def test_windows_cover_every_row_and_skip_empty_stretches():
    long = np.arange(11.0)[:, None]
    long[3:7] = np.nan
    cut = windows([long, np.ones((2, 1))], length=4, stride=3)
    assert (cut.series.tolist(), cut.start.tolist()) == ([0, 0, 0, 1], [0, 6, 7, 0])
    np.testing.assert_array_equal(
        cut.dataset.values[2:, :, 0], [[7, 8, 9, 10], [1, 1, np.nan, np.nan]]
    )
    with pytest.raises(ValueError, match="at least 1"):
        windows(long, length=4, stride=0)
    with pytest.raises(ValueError, match="larger stride"):
        windows(np.zeros(100_000), length=50_000, stride=1)


def test_encoder_input_matches_names_and_appends_the_calendar(plant, encoder):
    table = plant(50)
    model = encoder().fit(read(table))
    model.covariates = 7
    cut = windows(table[["heat", "load"]], length=10, stride=25).dataset
    np.testing.assert_allclose(
        encoder_input(model, cut)[1, 0], [*table.iloc[25], 0, 1, 5, 2, 62, 3, 9]
    )
    with pytest.raises(ValueError, match="trained with dates"):
        encoder_input(model, table.to_numpy())
    with pytest.raises(ValueError, match="load"):
        encoder_input(model, table[["heat"]])


def test_vectors_that_the_encoder_has_weighted_keep_their_weights(waves, encoder):
    x, query = waves()[0], waves(1, seed=1)[0]
    model = encoder().fit(x)
    model.standardised_ = True
    apart = cdist(model.transform(query), model.transform(x))[0] / np.sqrt(2 * model.features)
    found = [hit.distance for hit in search(model, x, query, top=4)]
    assert found == pytest.approx(np.sort(apart)[:4], rel=1e-4)


def test_whole_series_are_ranked_by_standardised_embedding(waves, encoder):
    x, queries = waves()[0], waves(2, seed=1)[0]
    model = encoder().fit(x)
    z = model.transform(x)
    expected = cdist(model.transform(queries), z, "seuclidean", V=z.var(axis=0)).argsort()[:, :4]
    hits = search(model, x, queries, top=4)
    assert [hit.series for hit in hits] == expected.ravel().tolist()
    assert [(hit.query, hit.rank) for hit in hits[3:5]] == [(0, 4), (1, 1)]


@pytest.mark.parametrize("rerank", [False, True])
def test_planted_copies_are_found_to_the_step_without_overlap(plant, encoder, rerank):
    table, motif = plant(900)[["heat"]], 3 * np.sin(np.arange(48) ** 2 / 150)[:, None]
    for start in (101, 650):
        table.iloc[start : start + 48] = motif
    model = encoder(covariates=7).fit(encoder_input(encoder(covariates=7), table))
    distance = (lambda a, b: cdist(a[..., 0], b[..., 0])) if rerank else None
    hits = search(model, table, motif, top=5, distance=distance)
    assert {(hit.start, hit.stop) for hit in hits[:2]} == {(101, 149), (650, 698)}
    assert all(abs(a.start - b.start) >= 48 for a, b in combinations(hits, 2))
    if rerank:
        found = table.to_numpy()[hits[2].start : hits[2].stop]
        assert hits[2].distance == pytest.approx(
            np.linalg.norm(found - motif) / table.to_numpy().std()
        )


def test_impossible_queries_are_explained(waves, encoder):
    x = waves()[0]
    model = encoder().fit(x)
    with pytest.raises(ValueError, match="query has 1 channels"):
        search(model, x, x[:1, :, :1])
    with pytest.raises(ValueError, match="query has 40 steps"):
        search(model, Dataset(x[:1, :20]), x[:1])
