"""The method: Algorithm 1 over an encoder, a view, weighted losses and a prototype bank."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_augment import Stages, find_prototypes
from prosar_dtw import Segmentation, SegmentRule, segment, without_autocast
from prosar_models.distributed import gather
from prosar_models.encoders import as_encoder
from prosar_models.losses import Anchors, Batch, Losses, LossFunction
from prosar_models.optimiser import AdamW
from prosar_models.views import ViewFunction, as_view
from prosar_proto import EventFinder, PrototypeBank


@dataclass(frozen=True)
class Outcome:
    """The weighted `total` and its named `terms`, with what refinement needs of the batch."""

    total: Tensor
    terms: dict[str, Tensor]
    z: Tensor
    z_view: Tensor
    segments: Segmentation


class Method(nn.Module):
    """ProSAR's training step, for any loop.

    A batch is float32 (series, time, channels + covariates), standardised, with NaN where a value
    is missing. A step uses tensors of fixed shape and never waits for the device. It ignores a
    caller's `torch.autocast`: set `mixed_precision` to run the encoder alone in bfloat16.

    Parameters
    ----------
    encoder : an `Encoder`, or any module from (series, time, inputs) to (series, time, features)
    view : a `SemanticView`, or any ``view(x, generator=g)`` that returns the shape of `x`
    losses : `Loss` modules, or any functions from a `Batch` to a scalar
    bank : the prototypes; `seed_prototypes` starts them from data
    covariates : how many trailing inputs are only encoded, and never matched or warped
    covariate_noise : the spread of a random shift of each covariate in a view, without which a
        calendar tells the encoder which series a view is of
    project : contrast through linear maps to the size of the latent prototypes, so that the
        encoder can keep what the contrast ignores
    centre : match without each instance's level, which in a stream would decide every match
    rule : which aligned steps count as semantic
    events : gives the segments instead, if `seed_events` finds that the data is of short events
    anchors : the tokens a series at which losses between steps are read; by default the encoder's
    views : 1 contrasts each series with its view, as the paper does, and 2 one view with another
    refine_every : steps between refinements; 0 keeps the first prototypes
    """

    def __init__(
        self,
        encoder: nn.Module,
        view: nn.Module | ViewFunction,
        losses: Iterable[LossFunction],
        bank: PrototypeBank,
        *,
        covariates: int = 0,
        covariate_noise: float = 0.0,
        project: bool = True,
        centre: bool = False,
        rule: SegmentRule | None = None,
        events: EventFinder | None = None,
        anchors: int | None = None,
        views: int = 1,
        refine_every: int = 1,
    ) -> None:
        super().__init__()
        if views not in (1, 2):
            raise ValueError(f"views must be 1 or 2, got {views!r}")
        _, length, self.channels = bank.time.shape
        self.encoder = as_encoder(encoder, (length, self.channels + covariates))
        size = bank.latent.shape[1]
        self.project_step = nn.Linear(self.encoder.features, size) if project else nn.Identity()
        self.project_series = nn.Sequential(
            nn.Linear(self.encoder.pooled_features, size, bias=False) if project else nn.Identity(),
            # Without it, embeddings share one large component and fall to a few prototypes.
            nn.BatchNorm1d(size, affine=False),
        )
        self.bank, self.view, self.events = bank, as_view(view), events
        self.losses = Losses(losses, self.encoder, self.channels)
        self.centre, self.rule, self.refine_every = centre, rule, refine_every
        self.covariate_noise, self.views = covariate_noise, views
        self.anchors = anchors or self.encoder.defaults.anchors
        self.steps_done, self.mixed_precision = 0, False

    def step(
        self,
        batch: Tensor,
        optimiser: torch.optim.Optimizer | AdamW,
        generator: torch.Generator | None = None,
        *,
        events: Tensor | None = None,
    ) -> Outcome:
        """Take one pass through Algorithm 1: `forward`, the update, and `refine`."""
        outcome: Outcome = self(batch, generator, events=events)
        optimiser.zero_grad()
        outcome.total.backward()
        optimiser.step()
        self.refine(outcome)
        return outcome

    @without_autocast()
    def forward(
        self,
        batch: Tensor,
        generator: torch.Generator | None = None,
        *,
        events: Tensor | None = None,
    ) -> Outcome:
        """Segment a batch, make its views, encode both, and weigh the losses (lines 7 to 17).

        `events` (series, time) marks the semantic segments, if those are already known.
        """
        generator = generator or _from_global_stream(batch.device)
        x = batch[:, : batch.shape[1] - self.losses.lookahead]
        segments = self.segment(x, events)
        views = [self.make_view(x, segments, generator) for _ in range(self.views)]
        encoded = self._encode(batch, segments.lengths, views, generator)
        total, terms = self.losses(encoded)
        # The algorithm never trains its decoder. Here it learns to rebuild the warped series.
        segments, (z, z_view) = _of_all_processes(segments), encoded.z.detach().chunk(2)
        terms["decoder"] = self.bank.decoder.loss(z, segments.warped)
        return Outcome(total + terms["decoder"], terms, z, z_view, segments)

    @without_autocast()
    def refine(self, outcome: Outcome) -> None:
        """Count a step and, when it is their turn, refine both banks (lines 20 to 26)."""
        self.steps_done += 1
        if self.refine_every and self.steps_done % self.refine_every == 0:
            found = outcome.segments
            self.bank.refine_latent(outcome.z, outcome.z_view)
            self.bank.refine_time(
                outcome.z, found.warped, found.warped_mask, found.prototype, found.distance
            )

    def align(self, x: Tensor) -> Segmentation:
        """Match each instance with the time-domain prototypes, and mark the steps that fit."""
        bank = self.bank.time
        return segment(self._shapes(x), bank, steps=bank.shape[1], rule=self.rule, check=False)

    @without_autocast()
    def segment(self, x: Tensor, events: Tensor | None = None) -> Segmentation:
        """Return what `align` does, with short events as the segments where those apply."""
        found = self.align(x)
        if events is None and self.events is not None and self.events.applies:
            events = self.events(x[..., : self.channels])
        if events is None:
            return found
        return replace(found, mask=events, extent=events.sum(dim=1), shift=0 * found.shift)

    def make_view(self, x: Tensor, segments: Segmentation, generator: torch.Generator) -> Stages:
        """Make the views of the channels; the covariates take no part."""
        stages: Stages = self.view(x[..., : self.channels], self.bank.time, segments, generator)
        return stages

    @torch.no_grad()
    @without_autocast()
    def seed_prototypes(self, x: Tensor) -> None:
        """Start both banks from instances `x` in random order, at least one a latent prototype."""
        time, latent = self.bank.time, self.bank.latent
        if len(x) < max(2, len(latent)):
            raise ValueError(f"{len(latent)} prototypes need as many series, got {len(x)}")
        time.copy_(find_prototypes(self._shapes(x), *time.shape[:2]))
        z = self.project_series(self.encoder.embed(x[: max(2, len(latent))]))
        # The trace of the random start separates the prototypes of identical series.
        latent.copy_(F.normalize(z[: len(latent)] + 1e-3 * latent))

    @torch.no_grad()
    @without_autocast()
    def seed_events(self, x: Tensor) -> None:
        """Fit the event finder, if there is one, to whole series `x`. Seed the prototypes first."""
        if self.events is not None:
            values, found = x[..., : self.channels], self.align(x)
            missed = found.distance.square().mean() / found.reduced[0].numel()
            explained = (_variance(found.reduced) - missed) / _variance(values)
            self.events.fit(values, explained=float(explained))

    def _shapes(self, x: Tensor) -> Tensor:
        values = x[..., : self.channels]
        return values - values.nanmean(dim=1, keepdim=True) if self.centre else values

    def _with_covariates(self, stages: Stages, x: Tensor, generator: torch.Generator) -> Tensor:
        covariates = x[..., self.channels :]
        if self.covariate_noise:
            shift = torch.randn(covariates[:, :1].shape, generator=generator, device=x.device)
            covariates = covariates + self.covariate_noise * shift
        return torch.cat([stages.view, covariates], dim=2)

    def _encode(
        self, batch: Tensor, lengths: Tensor, views: list[Stages], generator: torch.Generator
    ) -> Batch:
        """Encode the first view together with the second, or else with the series itself."""
        encoder, stages = self.encoder, views[0]
        x = batch[:, : stages.view.shape[1]]
        view = self._with_covariates(stages, x, generator)
        anchors = Anchors.draw(encoder, lengths, stages.shift, self.anchors, generator)
        if len(views) == 2:
            x = self._with_covariates(views[1], x, generator)
            anchors = anchors.paired_with(views[1].shift, encoder, lengths)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.mixed_precision):
            tokens = encoder.trunk(torch.cat([x, view]), lengths.repeat(2), generator)
            pooled = encoder.pool(tokens, lengths.repeat(2)).float()
            of_series, of_views = tokens.chunk(2)
            at_anchors = encoder.read(of_views, anchors.with_neighbours).float()
        z = self.project_series(torch.cat([gather(half) for half in pooled.chunk(2)]))
        return Batch(
            values=batch[..., : self.channels],
            x=x,
            view=view,
            lengths=lengths,
            mask=stages.mask,
            tokens=tokens,
            series_tokens=of_series.float(),
            z=z,
            prototypes=self.bank.latent,
            cluster=self.bank.assign(z),
            anchors=anchors,
            at_anchors=at_anchors,
            encoder=encoder,
            project_step=self.project_step,
        )


def _variance(x: Tensor) -> Tensor:
    return (x - x.nanmean(dim=1, keepdim=True)).square().nanmean()


def _from_global_stream(device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(torch.randint(1 << 62, (), device="cpu")))


def _of_all_processes(segments: Segmentation) -> Segmentation:
    shared = ("warped", "warped_mask", "prototype", "distance")
    return replace(segments, **{name: gather(getattr(segments, name)) for name in shared})
