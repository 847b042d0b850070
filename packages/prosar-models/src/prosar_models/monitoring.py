"""Short prototypes of normal data for the anomaly detector, with NumPy arrays in and out."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from prosar_dtw import without_autocast
from prosar_models.io.inputs import Array
from prosar_proto.short import ROUNDS, TAPS, ShortPrototypes, doubling_lengths

_SHORTEST = 4
_LONGEST = 256  # a longer event shows in its parts
_MOST_A_FOLD = 192  # prototypes; the cost of matching grows with them
_A_STEP = 8  # prototypes for each step of the window, as short windows take few shapes
_RARE = 0.25  # the share kept for windows that k-means would average away
_OVERLAP = 16  # windows that hold each step
# Above this, speed comes first: fewer prototypes, rounds, windows and taps, and one kind a length.
_MANY_VALUES = 250_000
_SPARSE_OVERLAP = 2
_SPARSE_TAPS = 16
# A window is divided by its spread or, if that is less, by this floor. With the higher floor its
# size counts too, up to where it is far livelier than usual, as at a change of set point.
_FLOORS = {"shape": 0.05, "size": 2.0}


@without_autocast()
def learn(folds: Sequence[Array], *, rounds: int = ROUNDS, rare: float = _RARE) -> dict[str, Array]:
    """Prototypes of each fold (series, time, channels), of two kinds, at each length.

    Returns
    -------
    A dict of (channels, folds, count, taps) arrays, and the windows' "overlap".
    """
    parts = [torch.from_numpy(fold) for fold in folds]
    rows = min(int(np.isfinite(fold).any(axis=2).sum()) for fold in folds)
    longest = min(_LONGEST, *(_longest_run(fold) * 3 // 4 for fold in folds))
    large = sum(fold.size for fold in folds) > _MANY_VALUES
    rounds, taps = (min(rounds, 1), _SPARSE_TAPS) if large else (rounds, TAPS)
    state = {"overlap": np.array(_SPARSE_OVERLAP if large else _OVERLAP)}
    for turn, length in enumerate(doubling_lengths(_SHORTEST, longest)):
        count = max(1, min(_MOST_A_FOLD, _A_STEP * length, rows // 2) // (1 + large))
        for kind in [("size", "shape")[turn % 2]] if large else _FLOORS:
            scale = ShortPrototypes(
                length, parts[0].shape[2], count=count, taps=taps, floor=_FLOORS[kind]
            )
            found = [scale.fit(part, rounds=rounds, rare=rare).prototypes.clone() for part in parts]
            state[f"{kind} {length}"] = torch.stack(found, dim=1).numpy()
    return state


def match(state: Mapping[str, Array], x: Array) -> Iterator[tuple[int, int, Array]]:
    """For each bank that `learn` made: its length, a stride, and the distances of `x` to it.

    Distances are (series, windows, channels, folds), to each fold's nearest prototype. Window
    ``i`` is centred on step ``i * stride``; one that lacks a value gives NaN.
    """
    for name in sorted(state.keys() - {"overlap"}):
        kind, length = name.split()
        channels, folds, count, taps = state[name].shape
        scale = ShortPrototypes(int(length), channels, count=count, taps=taps, floor=_FLOORS[kind])
        scale.prototypes = torch.from_numpy(state[name]).flatten(1, 2)
        stride = max(1, scale.length // int(state["overlap"]))
        with without_autocast():
            distances, observed = scale.nearest(torch.from_numpy(x), stride=stride, groups=folds)
        distances.masked_fill_(observed[..., None] < 1 - 0.5 / scale.length, torch.nan)
        yield scale.length, stride, distances.transpose(1, 2).numpy()


def _longest_run(fold: Array) -> int:
    """The most steps in a row that have a value."""
    gaps = np.pad(~np.isfinite(fold).any(axis=2), [(0, 0), (1, 1)], constant_values=True)
    return int(np.diff(np.flatnonzero(gaps)).max()) - 1
