"""The CUDA back end: sizes and launches the Triton kernels, and never waits for the device.

Batches are contiguous (series, time, channels) tensors, both float32 or both float64.
"""

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from prosar_dtw.gpu import kernels

_WARP = 32
_MAX_PROGRAMS = 1 << 14  # several times what a GPU runs at once
_SCRATCH_BYTES = 1 << 28  # fewer programs run rather than take more; one always runs
_FEWEST_FOR_LANES = 1 << 15  # pairs that fill a GPU at one thread each
_FEWEST_FOR_SHORT_STRIPS = 1 << 11  # and at one warp each
_TALLEST_STRIP = 256
_PAIRS_PER_PROGRAM = 128
_ROWS_IN_REGISTERS = 8
_MAX_UNROLL = 8
_SURVEY_BLOCK = 512
_AS_WRITTEN = {"enable_fp_fusion": False}  # round where the CPU kernels round


def _programs(jobs: int, bytes_each: int) -> int:
    return max(1, min(jobs, _MAX_PROGRAMS, _SCRATCH_BYTES // bytes_each))


def _survey(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The batch as (series, channels, time), each series' length, and its scale."""
    count, steps, channels = x.shape
    transposed = x.new_empty(count, channels, steps)
    out = transposed, x.new_empty(count, dtype=torch.int32), x.new_empty(count)
    launch = kernels.survey[(min(count, _MAX_PROGRAMS),)]
    launch(x, *out, count, steps, channels, BLOCK=_SURVEY_BLOCK, **_AS_WRITTEN)
    return out


def _sizes(x: Tensor, y: Tensor, band: int) -> tuple[int, ...]:
    return x.shape[1], y.shape[1], len(y), x.shape[2], band


def _in_strips(x: Tensor, y: Tensor, band: int, partner: Tensor | None) -> tuple[Tensor, Tensor]:
    """Flat distances of all pairs and no paths or, given `partner`, both for each row of `x`."""
    (_, n, channels), m, trace = x.shape, y.shape[1], partner is not None
    count = len(x) if trace else len(x) * len(y)
    tallest = _TALLEST_STRIP if count < _FEWEST_FOR_SHORT_STRIPS else _WARP
    height = max(_WARP, min(tallest, next_power_of_2(n)))
    words = cdiv(m + height - 1, kernels.MOVES_PER_WORD.value)
    moves, trail = (cdiv(n, height) * words * height, 2 * (n + m - 1)) if trace else (0, 0)
    programs = _programs(count, 2 * m * x.element_size() + 4 * (moves + trail))
    out = x.new_empty(count)
    path = x.new_empty(count * trace, n + m - 1, 2, dtype=torch.int64)
    scratch = (x.new_empty(programs, size, dtype=torch.int32) for size in (moves, trail))
    tracing = (partner, *scratch, path) if trace else (None,) * 4
    kernels.strips[(programs,)](
        *_survey(x),
        *_survey(y),
        out,
        x.new_empty(programs, 2, m),
        *tracing,
        words,
        count,
        *_sizes(x, y, band),
        HEIGHT=height,
        UNROLL=min(_MAX_UNROLL, next_power_of_2(channels)),
        TRACE=trace,
        num_warps=height // _WARP,
        **_AS_WRITTEN,
    )
    return out, path


def _in_lanes(x: Tensor, y: Tensor, band: int) -> Tensor:
    count, row = len(x) * len(y), y.shape[1] * _PAIRS_PER_PROGRAM
    programs = _programs(cdiv(count, _PAIRS_PER_PROGRAM), row * x.element_size())
    out = x.new_empty(count)
    kernels.lanes[(programs,)](
        *_survey(x),
        y.permute(1, 2, 0).contiguous(),
        *_survey(y)[1:],
        out,
        x.new_empty(programs, row),
        count,
        *_sizes(x, y, band),
        PAIRS=_PAIRS_PER_PROGRAM,
        ROWS=_ROWS_IN_REGISTERS,
        num_warps=_PAIRS_PER_PROGRAM // _WARP,
        **_AS_WRITTEN,
    )
    return out


def is_plain(x: Tensor) -> bool:
    """Whether every value is finite, so needs no further check. This alone waits."""
    return bool(x.isfinite().all())


def distances(x: Tensor, y: Tensor, band: int) -> Tensor:
    """The (len(x), len(y)) table of distances."""
    many = len(x) * len(y) >= _FEWEST_FOR_LANES
    with torch.cuda.device_of(x):
        flat = _in_lanes(x, y, band) if many else _in_strips(x, y, band, None)[0]
    return flat.view(len(x), len(y))


def paths(x: Tensor, y: Tensor, band: int, partner: Tensor) -> tuple[Tensor, Tensor]:
    """The distance and the padded path from each `x[i]` to `y[partner[i]]`."""
    with torch.cuda.device_of(x):
        return _in_strips(x, y, band, partner)
