"""Running a trained model over data of any size, a piece at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from prosar_dtw import pairwise_distance
from prosar_models.features.outlines import Outlines
from prosar_models.io.inputs import Array
from prosar_models.io.scaling import Scaling
from prosar_models.model import Model
from prosar_models.seeding import seeded_generator, seeded_globally

# A piece fits the cache of a CPU, and is large enough to occupy a GPU.
_STEPS_AT_ONCE = {"cpu": 1 << 13, "cuda": 1 << 18, "mps": 1 << 16}
_VALUES_AT_ONCE = 1 << 22
_READ_STEPS = 1024  # about the most positions at which the fixed features read a series
_AXES_SAMPLE = 256  # reference series, of 40 tokens each, for their principal components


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

    @property
    def spacing(self) -> int:
        """The fixed features read a long series at no more positions than a short one."""
        return max(1, self.model.resolved.matched_steps // _READ_STEPS)

    def map_prepared(
        self, function: Callable[[Tensor], Tensor], array: Array, *, stride: int
    ) -> Tensor:
        return self.map(lambda x: function(self.model.prepared(x)), array, stride=stride)

    def vectors(self, array: Array) -> Tensor:
        """Return the vector of each series that users get."""
        if self.model.convolutions is None:
            return self.pooled(array)
        return self.map_prepared(
            self.model, array, stride=min(self.spacing, self.model.encoder.stride)
        )

    def fixed(self, array: Array) -> Tensor:
        """Return the features that training leaves alone."""
        return self.map_prepared(self.model.fixed_features, array, stride=self.spacing)

    def fixed_of_views(self, array: Array, fixed: Tensor, *, copies: int = 1, seed: int) -> Tensor:
        """Return the fixed features (copies, series, features) of views of `array`.

        Each series is one segment here, as blanking and noise would change its texture more than
        its class does. The views are shifted to the mean of `fixed`, the series' own features.
        """
        method, generator = self.model.method, seeded_generator(self.device, seed)

        def of_view(x: Tensor) -> Tensor:
            found = method.align(x)
            whole = replace(found, mask=torch.ones_like(found.mask))
            return self.model.fixed_features(method.make_view(x, whole, generator).view)

        with seeded_globally(self.device, seed):
            views = self.map_prepared(of_view, np.tile(array, (copies, 1, 1)), stride=self.spacing)
        views = views.to(fixed)
        return views.add_(fixed.mean(dim=0) - views.mean(dim=0)).view(copies, *fixed.shape)

    def pooled(self, array: Array) -> Tensor:
        """Return the encoder's pooled features."""
        return self.map_prepared(self.model.encoder.embed, array, stride=self.model.encoder.stride)

    def distance(self, x: Array, reference: Array) -> Tensor:
        """Return DTW distances between sequences of embeddings, as seen from `reference`."""
        outlines, theirs = self.outlines(reference)
        ours = theirs if x is reference else self._outlined(outlines, x)
        distances: Tensor = pairwise_distance(ours.to(self.device), theirs.to(self.device))
        return distances.cpu()

    def outlines(self, reference: Array) -> tuple[Outlines, Tensor]:
        """Fit the outlines to `reference`, and return them with its own."""
        encoder = self.model.encoder
        outlines = Outlines(encoder, self.model.resolved.window)
        sample = reference[:: math.ceil(len(reference) / _AXES_SAMPLE)]
        outlines.fit(self.map_prepared(outlines.tokens, sample, stride=encoder.stride))
        return outlines, self._outlined(outlines.to(self.device), reference)

    def _outlined(self, outlines: Outlines, array: Array) -> Tensor:
        return self.map_prepared(outlines, array, stride=self.model.encoder.stride)

    def every_step(self, array: Array, *, causal: bool) -> Tensor:
        """Return one vector a step."""
        encoder = self.model.encoder
        too_long = encoder.max_steps is not None and array.shape[1] > encoder.max_steps
        if encoder.reach is not None and not too_long:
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
