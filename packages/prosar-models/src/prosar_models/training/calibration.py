"""Fitting the parts of a model that follow from a sample of whole series in closed form."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from prosar_dtw import series_lengths, take_steps
from prosar_models.inference import Runner
from prosar_models.model import Model
from prosar_models.seeding import CPU, seeded_generator
from prosar_models.training.sampling import Sampler

_FEWEST, _SCALING_SERIES, _POOL_SERIES, _CROPS = 32, 512, 4096, 96
_VALUES = 1 << 25
_LEVEL_POSITIONS = 8192
_SHORTEST_CROP = 0.7
_FEWEST_VIEWS = 128


class Calibration:
    """Fits the fixed features and the feature scaling, if `model` has them."""

    def __init__(self, model: Model, data: Sampler, seed: int) -> None:
        self.model, self.runner, self.seed = model, Runner(model, data.scaling, data.device), seed
        most = _SCALING_SERIES if model.neighbour_loss is None else _POOL_SERIES
        window, rng = model.resolved.window, np.random.default_rng(seed)
        length = window if model.resolved.of_windows else data.array.shape[1]
        size = min(most, max(_FEWEST, _VALUES // (length * data.array.shape[2])))
        size *= model.convolutions is not None
        if model.resolved.of_windows:
            counts = -(-data.lengths // window)
            number = rng.permutation(counts.sum())[:size]
            rows = np.searchsorted(counts.cumsum(), number, side="right")
            start = (counts.cumsum()[rows] - 1 - number) * window
            start = np.minimum(start, (data.lengths[rows] - window).clip(0))
            self.pool = data.array[rows[:, None], start[:, None] + np.arange(window)]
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
            spectra.fit(self.runner.map_wholes(spectra.halves, self.sample, stride=1))
        few = self.sample[: max(_FEWEST, _LEVEL_POSITIONS // convolutions.positions[0])]
        batches = list(map(self.model.whole, self.runner.pieces(few)))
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
            embed = model.encoder.embed
            with torch.no_grad():
                after = torch.cat([torch.cat([embed(x).cpu() for x in crops]), of_crops], dim=1)
            changes = after - torch.cat([pooled, fixed], dim=1)[torch.arange(_CROPS) % len(fixed)]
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
        loss.remember(loss.head.reduce(series), loss.head.reduce(views))

    @cached_property
    def _crops(self) -> tuple[list[Tensor], Tensor]:
        """Batches of random crops of the sample's first series, and their fixed features."""
        generator, crops = seeded_generator(CPU, self.seed), []
        series = self.sample[np.arange(_CROPS) % len(self.sample)]
        for x in map(self.model.whole, self.runner.pieces(series)):
            size, place = torch.rand(2, len(x), 1, generator=generator).to(x.device)
            whole, steps = series_lengths(x)[:, None], torch.arange(x.shape[1], device=x.device)
            kept = (whole * (1 - (1 - _SHORTEST_CROP) * size)).ceil()
            moved = (((whole - kept + 1) * place).long() + steps).clamp(max=x.shape[1] - 1)
            crops.append(take_steps(x, moved).masked_fill((steps >= kept)[..., None], torch.nan))
        return crops, torch.cat([self.model.fixed_features(x).cpu() for x in crops])
