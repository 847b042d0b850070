"""Running a trained model over data of any size, a piece at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from prosar_dtw import pairwise_distance, resample, series_lengths
from prosar_models.io.inputs import Array
from prosar_models.io.scaling import Scaling
from prosar_models.model import Model

_STEPS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 18, "mps": 1 << 16}
_VALUES_AT_ONCE = 1 << 22
_OUTLINE_STEPS = 40
_OUTLINE_AXES = 32
_AXES_SAMPLE = 256


@dataclass(frozen=True)
class Runner:
    """A model in evaluation mode, with the scaling of its inputs. Results are on the CPU."""

    model: Model
    scaling: Scaling
    device: torch.device

    def pieces(self, array: Array, *, stride: int = 1) -> Iterator[Tensor]:
        """Yield scaled batches of whole series, small enough to stay in the cache."""
        steps = min(_STEPS_AT_ONCE[self.device.type] * stride, _VALUES_AT_ONCE // array.shape[2])
        rows = max(1, steps // array.shape[1])
        for start in range(0, len(array), rows):
            yield self.scaling.apply(array[start : start + rows], self.device)

    @torch.no_grad()
    def map(self, function: Callable[[Tensor], Tensor], array: Array, *, stride: int = 1) -> Tensor:
        """Apply `function` to the pieces of `array`, and join what it returns."""
        out, done = torch.empty(0), 0
        for x in self.pieces(array, stride=stride):
            result = function(x)
            if not done:
                out = torch.empty(len(array), *result.shape[1:])
            out[done : done + len(x)] = result
            done += len(x)
        return out

    def vectors(self, array: Array) -> Tensor:
        """Return the vector of each series that users get."""
        if self.model.convolutions is None:
            return self.pooled(array)
        # The convolutions read a long series at no more positions than a short one.
        spacing = max(1, array.shape[1] // self.model.convolutions.positions[0])
        stride = min(spacing, self.model.encoder.stride)
        return self.map(self.model, array, stride=stride)

    def pooled(self, array: Array) -> Tensor:
        """Return the encoder's pooled features."""
        return self.map(self.model.encoder.embed, array, stride=self.model.encoder.stride)

    def distance(self, x: Array, reference: Array) -> Tensor:
        """Return DTW distances between sequences of embeddings, as seen from `reference`.

        Its steps set the features' scaling and their leading principal axes. Steps are compared
        by direction along those axes alone, which makes DTW several times cheaper.
        """
        encoder = self.model.encoder
        steps = min(_OUTLINE_STEPS, math.ceil(self.model.resolved.window / encoder.stride))

        def outline(batch: Tensor) -> Tensor:
            lengths = series_lengths(batch)
            return resample(encoder.trunk(batch, lengths), steps, encoder.token_counts(lengths))

        sample = reference[:: math.ceil(len(reference) / _AXES_SAMPLE)]
        tokens = self.map(outline, sample, stride=encoder.stride).flatten(0, 1).double()
        spread, mean = torch.std_mean(tokens, dim=0, correction=0)
        scaled = (tokens - mean) / (spread + 1e-4)
        axes = torch.linalg.eigh(scaled.T @ scaled).eigenvectors[:, -_OUTLINE_AXES:]
        mean, axes = mean.float(), (axes / (spread[:, None] + 1e-4)).float()

        def directions(batch: Tensor) -> Tensor:
            return F.normalize((outline(batch).cpu() - mean) @ axes, dim=2)

        ours, theirs = (self.map(directions, a, stride=encoder.stride) for a in (x, reference))
        distances: Tensor = pairwise_distance(ours.to(self.device), theirs.to(self.device))
        return distances.cpu()

    def every_step(self, array: Array, *, causal: bool) -> Tensor:
        """Return one vector a step."""
        encoder = self.model.encoder
        if encoder.reach is not None:
            return self.map(self._in_one_pass, array)
        if causal:
            return self.map(self._window_by_window, array)
        return self.map(encoder, array)

    def _in_one_pass(self, x: Tensor) -> Tensor:
        """Encode with a causal encoder, in stretches that overlap by what a step can see."""
        encoder = self.model.encoder
        past = (encoder.reach or 1) - 1
        stretch = max(_STEPS_AT_ONCE[self.device.type], 4 * past)
        parts = []
        for start in range(0, x.shape[1], stretch):
            piece = x[:, max(0, start - past) : start + stretch]
            parts.append(encoder(piece)[:, min(start, past) :])
        return torch.cat(parts, dim=1)

    def _window_by_window(self, x: Tensor) -> Tensor:
        """Hide the future from any encoder: each step ends a window of its own."""
        encoder, window = self.model.encoder, self.model.resolved.window
        padded = F.pad(x, (0, 0, window - 1, 0), value=torch.nan)
        windows = padded.unfold(1, window, 1).transpose(2, 3)
        parts = []
        for piece in windows.split(
            max(1, _STEPS_AT_ONCE[self.device.type] // (window * len(x))), dim=1
        ):
            batch = piece.flatten(0, 1)
            lengths = torch.full((len(batch),), window, device=x.device)
            parts.append(encoder.last_step(batch, lengths).view(len(x), piece.shape[1], -1))
        return torch.cat(parts, dim=1)
