"""Motifs: short prototypes that recur more often, and more exactly, than they would by chance.

Cycles are found first and subtracted. Then candidates are tried from the most promising, and each
that grows into a motif takes its steps out of the search.
"""

import numpy as np
import pandas as pd
import torch

from prosar_models.io.inputs import Array
from prosar_models.io.scaling import Scaling
from prosar_models.motifs.search import LONGEST, SHORTEST, Motif, Search

_TRIES = 30  # failed candidates before the search ends
_HOPELESS_TRIES = 3  # what one without any gain counts as
_AS_COMMON = 0.8  # of a cycle's turns
_SAME_PHASE = 0.8  # the mean resultant length above which occurrences keep to one phase
_SAME_STEPS = 0.7  # the IoU above which two motifs of like length are the same
_SAME_LENGTH = 1.5


def find_motifs(
    array: Array, *, top: int, length: tuple[int, int] | None = None, refine: bool = True
) -> pd.DataFrame:
    """The occurrences of the `top` motifs of (series, time, channels); see `ProSAR.motifs`.

    Without `refine`, a motif's prototype stays one window cut from the data: the control.
    """
    if not isinstance(top, int | np.integer) or top < 1:
        raise ValueError(f"top must be a whole number of at least 1, got {top!r}")
    shortest, longest = (SHORTEST, LONGEST) if length is None else checked_length(length)
    x = Scaling.fit(array).apply(array, torch.device("cpu")).numpy()
    search = Search(x, refine=refine)
    cycles = search.subtract_cycles(max(longest, LONGEST))
    search.limit_lengths(shortest, longest)
    listed = [cycle for cycle in cycles if shortest <= cycle.period <= longest]
    listed = [cycle for cycle in listed if not any(_is_harmonic(cycle, c) for c in listed)]
    found: list[Motif] = []
    for motif in sorted([*listed, *_events(search, cycles, top)], key=lambda motif: -motif.gain):
        if not any(_are_same(motif, better, len(search.x)) for better in found):
            found.append(motif)
    rows = [
        (rank, search.series[start], search.step[start], search.step[stop - 1], distance)
        for rank, motif in enumerate(found[:top])
        for start, stop, distance in zip(
            motif.starts, motif.stops, np.sqrt(2 - 2 * motif.correlations), strict=True
        )
        if length is None or shortest <= stop - start <= longest
    ]
    kinds = {"motif": int, "series": int, "start": int, "end": int, "distance": float}
    return pd.DataFrame(sorted(rows), columns=list(kinds)).astype(kinds)


def checked_length(length: tuple[int, int]) -> tuple[int, int]:
    match length:
        case [int() | np.integer() as low, int() | np.integer() as high] if SHORTEST <= low <= high:
            return int(low), int(high)
    raise ValueError(
        f"length must be the fewest and the most steps, from {SHORTEST} up, such as (40, 80): "
        f"got {length!r}"
    )


def _events(search: Search, cycles: list[Motif], top: int) -> list[Motif]:
    """The motifs other than `cycles`: a few more than `top`, as the order is rough at first."""
    found: list[Motif] = []
    failed = np.zeros(search.x.shape, dtype=np.int64)  # the length last tried at each step
    tries = 0
    for gain, channel, start, length in sorted(search.candidates(), reverse=True):
        place = np.s_[start : start + length, channel]
        if search.taken[place].any() or failed[place][length // 2] == length:
            continue
        if length > search.longest_in[channel]:
            continue
        motif = search.grown(channel, start, length)
        if motif is None or any(_is_part_of(motif, other) for other in (*cycles, *found)):
            failed[place] = length
            tries += 1 if gain > 0 else _HOPELESS_TRIES
        else:
            found.append(motif)
            search.set_aside(motif)
        if len(found) > top + 1 or tries >= _TRIES:
            break
    return found


def _is_part_of(motif: Motif, cycle: Motif) -> bool:
    """Whether `motif` is only a part of `cycle`: as common, or always at the same phase."""
    if not cycle.period or not np.isin(cycle.channels, motif.channels).any():
        return False
    turns = np.sort(cycle.starts)
    since = motif.starts - turns[(np.searchsorted(turns, motif.starts) - 1).clip(0)]
    phases = np.exp(2j * np.pi * since / cycle.period)
    return len(phases) > _AS_COMMON * len(turns) or abs(phases.mean()) > _SAME_PHASE


def _is_harmonic(cycle: Motif, other: Motif) -> bool:
    """Whether `cycle` turns two or three times in a turn of `other`, as a step does in a stride."""
    return any(abs(times * cycle.period - other.period) <= times for times in (2, 3))


def _are_same(motif: Motif, other: Motif, steps: int) -> bool:
    """Whether two motifs, as of two channels, mark the same events."""
    covered = np.zeros((2, steps), dtype=bool)
    for mask, each in zip(covered, (motif, other), strict=True):
        for start, stop in zip(each.starts, each.stops, strict=True):
            mask[start:stop] = True
    short, long = sorted(np.median(each.stops - each.starts) for each in (motif, other))
    # A cycle's turns may be clear in fewer places of one channel than of another.
    whole = (
        covered.sum(axis=1).min() if motif.period and other.period else covered.any(axis=0).sum()
    )
    overlap = covered.all(axis=0).sum() / whole
    return bool(long < _SAME_LENGTH * short and overlap > _SAME_STEPS)
