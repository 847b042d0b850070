"""Each channel's spectrum, for series that are stationary from start to end."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_dtw import series_lengths, take_steps

_SHORTEST_FRAME = 8  # a shorter one resolves no more than the random convolutions
_LONGEST_FRAME = 128
_MOST_FRAMES = 63  # so that the cost stops growing with the series' length
_MOST_FEATURES = 512  # a quarter as many as the random convolutions have
_FLOOR = 0.1  # of the mean band, so that the log of an empty band is not noise
_KEPT_FRAMES = 0.8  # the quietest share of each band's frames
_FULL_WEIGHT = 0.8  # of a perfectly steady spectrum, beside all other features together


def frame_length(time: int, channels: int) -> int:
    """The steps in a frame, or 0 if series are too short or too wide for a spectrum."""
    length = min(_LONGEST_FRAME, time // 2, 2 * (_MOST_FEATURES // channels))
    return length if length >= _SHORTEST_FRAME else 0


class Spectra(nn.Module):
    """Welch's spectrum, in logs. It resolves frequencies that filters of nine taps cannot.

    Each band's loudest frames are left out, so that one bad reading counts little.
    Its `weight` in a vector is near 0 unless the two halves of each series agree on it closely.
    """

    waves: Tensor
    weight: Tensor

    def __init__(self, frame: int, channels: int, time: int) -> None:
        super().__init__()
        self.channels, self.features = channels, frame // 2 * channels
        self.count = min(_MOST_FRAMES, 2 * (time // frame) - 1)
        angles = torch.outer(torch.arange(frame), torch.arange(frame // 2) + 1) * math.tau / frame
        waves = torch.cat([angles.cos(), angles.sin()], dim=1) * torch.hann_window(frame)[:, None]
        self.register_buffer("waves", waves - waves.mean(dim=0), persistent=False)
        self.register_buffer("weight", torch.zeros(()))

    def halves(self, x: Tensor) -> Tensor:
        """Return the spectra of each series' two halves, (series, 2, channels, bands)."""
        roots, half = self._roots(x), self.count // 2
        return torch.stack([_logs(roots[:, :half]), _logs(roots[:, -half:])], dim=1)

    def fit(self, halves: Tensor) -> None:
        """Correlate the `halves` of some training series, whatever their sizes."""
        shapes = halves - halves.mean(dim=3, keepdim=True)
        first, second = (shapes - shapes.mean(dim=0)).transpose(0, 1).flatten(1)
        agreement = F.cosine_similarity(first, second, dim=0, eps=1e-3).clamp(min=0)
        self.weight.copy_(_FULL_WEIGHT * agreement**4)

    def forward(self, x: Tensor) -> Tensor:
        """Map (series, time, inputs) to (series, features)."""
        return _logs(self._roots(x)).flatten(1)

    def _roots(self, x: Tensor) -> Tensor:
        """Root amplitudes of evenly spread frames: (series, frames, channels, bands)."""
        frame, lengths = len(self.waves), series_lengths(x)[:, None, None]
        slots = torch.arange(self.count, device=x.device)[:, None]
        starts = slots * (lengths - frame).clamp(min=0) // (self.count - 1)
        steps = (starts + torch.arange(frame, device=x.device)).minimum(lengths - 1)
        frames = take_steps(x[..., : self.channels].nan_to_num(), steps.flatten(1))
        real, imaginary = (frames.unflatten(1, (self.count, frame)).mT @ self.waves).chunk(2, dim=3)
        return torch.sqrt(real.square() + imaginary.square() + 1e-8).sqrt()


def _logs(roots: Tensor) -> Tensor:
    kept = math.ceil(_KEPT_FRAMES * roots.shape[1])
    means = roots.topk(kept, dim=1, largest=False).values.mean(dim=1)
    return (means + _FLOOR * means.mean(dim=2, keepdim=True)).log()
