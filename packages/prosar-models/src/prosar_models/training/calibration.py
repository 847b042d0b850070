"""Fitting the parts of a model that follow from a sample of whole series in closed form."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from prosar_dtw import series_lengths, take_steps
from prosar_models.inference import Runner
from prosar_models.io.inputs import Array
from prosar_models.model import Model
from prosar_models.seeding import CPU, seeded_generator
from prosar_models.training.sampling import Sampler

_FEWEST_SERIES = 32
_SCALING_SERIES = 512  # the feature scaling is cubic in their number
_POOL_SERIES = 4096  # the neighbour search is quadratic in their number
_POOL_VALUES = 1 << 25  # long or wide series make a smaller pool
_LEVEL_POSITIONS = 8192  # enough responses for each filter's quantiles
_CROPS = 96  # enough to rank the features by how much a crop changes them
_SHORTEST_CROP = 0.7  # of a series; most crops should keep its class
_FEWEST_VIEWS = 128  # a small pool gets several views of each series


class Calibration:
    """Fits the fixed features and the feature scaling, if `model` has them.

    Attributes
    ----------
    pool : random training series, from which the neighbour loss draws its pairs
    sample : the first of those, to which the features are fitted
    """

    def __init__(self, model: Model, data: Sampler, seed: int) -> None:
        self.model, self.runner, self.seed = model, Runner(model, data.scaling, data.device), seed
        resolved, rng = model.resolved, np.random.default_rng(seed)
        length = resolved.window if resolved.of_windows else data.array.shape[1]
        affordable = max(_FEWEST_SERIES, _POOL_VALUES // (length * data.array.shape[2]))
        wanted = _SCALING_SERIES if model.neighbour_loss is None else _POOL_SERIES
        size = 0 if model.convolutions is None else min(wanted, affordable)
        if resolved.of_windows:
            self.pool = _random_windows(data, size, rng)
        else:
            self.pool = data.array[rng.permutation(data.usable)[:size]]
        self.sample = self.pool[:_SCALING_SERIES]

    @cached_property
    def _fixed(self) -> Tensor:
        """The pool's fixed features."""
        return self.runner.fixed(self.pool)

    def start(self) -> None:
        """Fit what training leaves alone."""
        if (convolutions := self.model.convolutions) is None:
            return
        if (preparation := self.model.preparation) is not None:
            spikes, sizes = preparation.spikes, preparation.sizes
            spikes.fit(self.runner.map(spikes.largest, self.pool))
            sizes.fit(self.runner.map(lambda x: sizes.spreads(spikes(x)), self.sample))
        if (spectra := self.model.spectra) is not None:
            spectra.fit(self.runner.map_prepared(spectra.halves, self.sample, stride=1))
        few = self.sample[: max(_FEWEST_SERIES, _LEVEL_POSITIONS // convolutions.positions[0])]
        batches = list(map(self.model.prepared, self.runner.pieces(few)))
        convolutions.whiten(batches)
        convolutions.place_levels(batches)
        if self.model.matches is not None:
            values = torch.cat(batches)[..., : convolutions.channels]
            self.model.matches.bank.fit(values, seed=self.seed >> 1)

    def rescale(self, *, neighbours: int, first: bool = False) -> None:
        """Fit the feature scaling to the encoder's present weights."""
        model, scaling = self.model, self.model.feature_scaling
        if scaling is None:
            return
        pooled, fixed = self.runner.pooled(self.sample), self._fixed[: len(self.sample)]
        changes = None
        if neighbours and model.matches is not None:
            crops, of_crops = self._crops
            with torch.no_grad():
                embedded = torch.cat([model.encoder.embed(x).cpu() for x in crops])
            before = torch.cat([pooled, fixed], dim=1)[torch.arange(_CROPS) % len(fixed)]
            changes = torch.cat([embedded, of_crops], dim=1) - before
        parts = [pooled, *fixed.split(model.fixed_counts, dim=1)]
        last = None if model.spectra is None else float(model.spectra.weight)
        scaling.fit(parts, neighbours, changes, last_size=last)
        if first and model.neighbour_loss is not None:
            scale = scaling.scale[pooled.shape[1] :].cpu()
            model.neighbour_loss.head.fit_axes(self._fixed[: 2 * _SCALING_SERIES], scale)

    @torch.no_grad()
    def fill_pool(self) -> None:
        """Give the neighbour loss its series and views. The model must be the initial one."""
        if (loss := self.model.neighbour_loss) is None:
            return
        copies = max(1, _FEWEST_VIEWS // len(self.pool))
        series = self._fixed.to(self.runner.device)
        views = self.runner.fixed_of_views(self.pool, series, copies=copies, seed=self.seed)
        loss.set_pool(loss.head.reduce(series), loss.head.reduce(views))

    @cached_property
    def _crops(self) -> tuple[list[Tensor], Tensor]:
        """Batches of random crops of the sample's first series, and their fixed features."""
        generator, crops = seeded_generator(CPU, self.seed), []
        series = self.sample[np.arange(_CROPS) % len(self.sample)]
        for x in map(self.model.prepared, self.runner.pieces(series)):
            size, place = torch.rand(2, len(x), 1, generator=generator).to(x.device)
            whole, steps = series_lengths(x)[:, None], torch.arange(x.shape[1], device=x.device)
            kept = (whole * (1 - (1 - _SHORTEST_CROP) * size)).ceil()
            moved = (((whole - kept + 1) * place).long() + steps).clamp(max=x.shape[1] - 1)
            crops.append(take_steps(x, moved).masked_fill((steps >= kept)[..., None], torch.nan))
        return crops, torch.cat([self.model.fixed_features(x).cpu() for x in crops])


def _random_windows(data: Sampler, size: int, rng: np.random.Generator) -> Array:
    """Tile each series with windows, and return up to `size` of them."""
    window = data.resolved.window
    counts = -(-data.lengths // window)
    ends = counts.cumsum()
    chosen = rng.permutation(ends[-1])[:size]
    rows = np.searchsorted(ends, chosen, side="right")
    last_start = (data.lengths[rows] - window).clip(0)
    start = np.minimum((ends[rows] - 1 - chosen) * window, last_start)
    windows: Array = data.array[rows[:, None], start[:, None] + np.arange(window)]
    return windows
