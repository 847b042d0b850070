"""Changes of timing and amplitude, made on the short-time Fourier transform."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from prosar_augment.plain import Centred
from prosar_dtw import series_lengths, take_steps, without_autocast

_HOPS_PER_SERIES = 16
_MAX_HOP = 64


def stft_layout(time: int) -> tuple[int, int]:
    """Return the hop and the number of frames for `time` steps. A frame is two hops long."""
    hop = min(_MAX_HOP, 1 << max(0, (time // _HOPS_PER_SERIES).bit_length() - 1))
    return hop, math.ceil(time / hop) + 1


@without_autocast()
def compensate_phase(x: Tensor, shift: Tensor) -> Tensor:
    """Undo local time shifts, so that step t of the result is step t + shift of `x`.

    Parameters
    ----------
    x : (series, time, channels)
        Missing values stay where they are.
    shift : (series, time)
        By how many steps each series lags.
    """
    centred = Centred.of(x)
    return resynthesise(centred.values, series_lengths(x), shift, x.new_ones(())) + centred.base


def resynthesise(x: Tensor, lengths: Tensor, shift: Tensor, gain: Tensor) -> Tensor:
    """Re-time centred values `x`, and scale amplitudes by `gain` (series, frames, channels, bins).

    Each frame moves by the whole steps of the shift at its centre, and its phases turn by the
    rest. Turning them by all of it would wrap the frame's end round to its start.
    """
    series, time, channels = x.shape
    hop, frames = stft_layout(time)
    centres = torch.arange(frames, device=x.device) * hop
    frame_shift = shift[:, centres.clamp(max=time - 1)]
    whole = frame_shift.round()
    offsets = torch.arange(-hop, hop, device=x.device)
    index = ((centres + whole.long())[..., None] + offsets).flatten(1).clamp(min=0)
    framed = take_steps(x, index.minimum(lengths[:, None] - 1)).unflatten(1, (frames, 2 * hop))

    # The squares of half-overlapping cosine windows sum to one.
    window = torch.cos((offsets.to(x.dtype) + 0.5) * (math.pi / (2 * hop)))
    frequency = torch.linspace(0, math.pi, hop + 1, device=x.device, dtype=x.dtype)
    angle = (frame_shift - whole)[..., None, None] * frequency
    spectrum = torch.fft.rfft(framed.transpose(2, 3).contiguous().mul_(window))
    spectrum *= torch.complex(gain * angle.cos(), gain * angle.sin())
    halves: Tensor = torch.fft.irfft(spectrum, n=2 * hop).mul_(window)
    joined = halves[:, :-1, :, hop:] + halves[:, 1:, :, :hop]
    return joined.transpose(2, 3).reshape(series, -1, channels)[:, :time]


def smooth_curve(knots: Tensor, time: int) -> Tensor:
    """Interpolate `knots` (series, knots) to (series, time)."""
    return F.interpolate(knots[:, None], size=time, mode="linear", align_corners=True)[:, 0]
