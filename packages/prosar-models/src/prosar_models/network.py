"""The encoder, the prototype bank and the training heads, and the losses of one batch."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_augment import Stages, find_prototypes, make_view
from prosar_dtw import Segmentation, segment, series_lengths
from prosar_models import losses
from prosar_models.config import Config
from prosar_models.distributed import gather
from prosar_models.encoders import build_encoder
from prosar_models.heads import Predictor, Restorer
from prosar_models.patterns import Patterns
from prosar_models.plan import Plan
from prosar_models.weighting import Weighting
from prosar_proto import PrototypeBank

_NEIGHBOURHOODS = 20


@dataclass(frozen=True)
class Outcome:
    """The weighted `total`, its named `terms`, and the embeddings of series and views."""

    total: Tensor
    terms: dict[str, Tensor]
    z: Tensor
    z_view: Tensor


class Network(nn.Module):
    """All that training changes. Its inputs are scaled, with the covariates last."""

    def __init__(self, config: Config, plan: Plan, seed: int) -> None:
        super().__init__()
        self.config, self.plan = config, plan
        self.weights = {
            "intra": config.loss.intra,
            "instance": config.loss.inter,
            "prototype": config.loss.inter,
            "decoder": 1.0,
            "steps": config.loss.steps,
            "restore": config.loss.restore,
            "predict": plan.predict_weight,
        }
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.encoder = build_encoder(config.encoder, plan)
            features, pooled = self.encoder.features, self.encoder.pooled_features
            size, memory = config.loss.projection, self.encoder.memory
            # Contrast acts through projections, so that the embedding keeps what it ignores.
            self.project_step = nn.Linear(features, size) if size else nn.Identity()
            self.project_series = nn.Sequential(
                nn.Linear(pooled, size, bias=False) if size else nn.Identity(),
                # Without it, embeddings share one large component and fall to a few prototypes.
                nn.BatchNorm1d(size or pooled, affine=False),
            )
            self.bank = PrototypeBank(
                torch.randn(plan.latent_prototypes, size or pooled),
                torch.zeros(plan.time_prototypes, plan.prototype_length, plan.channels),
                config=config.bank,
            )
            self.restorer = Restorer(features, plan) if config.loss.restore else None
            self.predictor = memory and Predictor(features, memory.out_channels, plan)
            count = config.patterns.features
            self.patterns = Patterns(count, plan) if plan.pattern_positions else None
            self.weighting = Weighting(pooled + self.patterns.features) if self.patterns else None

    def represent(self, x: Tensor) -> Tensor:
        """Return the vector of each series that users get."""
        if self.patterns is None or self.weighting is None:
            return self.embed(x)
        vectors: Tensor = self.weighting([self.embed(x), self.patterns(x)])
        return vectors

    def embed(self, x: Tensor) -> Tensor:
        """Return the encoder's pooled features."""
        lengths = series_lengths(x)
        return self.encoder.pool(self.encoder.trunk(x, lengths), lengths)

    @torch.no_grad()
    def seed_prototypes(self, sample: Tensor) -> None:
        """Start both banks from a random `sample` of instances."""
        x, plan = sample[:, : self.plan.window], self.plan
        shapes = self._shapes(x)
        self.bank.time.copy_(find_prototypes(shapes, plan.time_prototypes, plan.prototype_length))
        z = self.project_series(self.embed(x[: max(2, plan.latent_prototypes)]))
        # The trace of the random start separates the prototypes of identical series.
        self.bank.latent.copy_(F.normalize(z[: plan.latent_prototypes] + 1e-3 * self.bank.latent))

    def _shapes(self, x: Tensor) -> Tensor:
        """Return what is matched. A stream's level drifts, and would decide every match."""
        values = x[..., : self.plan.channels]
        return (
            values - values.nanmean(dim=1, keepdim=True) if self.plan.kind == "stream" else values
        )

    def segment(self, x: Tensor) -> Segmentation:
        """Match each instance with the time-domain prototypes."""
        steps, rule = self.plan.prototype_length, self.config.segments
        return segment(self._shapes(x), self.bank.time, steps=steps, rule=rule, check=False)

    def view(self, x: Tensor, found: Segmentation, generator: torch.Generator) -> Stages:
        """Make the views of the channels; the covariates take no part."""
        values = x[..., : self.plan.channels]
        return make_view(values, self.bank.time, found, self.config.view, generator=generator)

    def forward(
        self,
        batch: Tensor,
        stages: Stages,
        found: Segmentation,
        generator: torch.Generator,
        *,
        bfloat16: bool,
    ) -> Outcome:
        """Compute the losses of a `batch` from the sampler; other ranks add negatives."""
        weights, temperature = self.config.loss, self.config.loss.temperature
        x = batch[:, : self.plan.window]
        view = torch.cat([stages.view, x[..., self.plan.channels :]], dim=2)
        lengths = found.lengths
        counts = self.encoder.token_counts(lengths)[:, None]
        anchors = min(self.plan.anchors, x.shape[1])
        anchor, neighbour, far = _pick_tokens(counts, anchors, generator)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=bfloat16):
            trunk = self.encoder.trunk(torch.cat([x, view]), lengths.repeat(2), generator)
            pooled = self.encoder.pool(trunk, lengths.repeat(2)).float()
            of_x, of_view = trunk.chunk(2)
            picked = self.encoder.read(of_view, torch.cat([anchor, neighbour], dim=1)).float()
        steps, neighbours = self.project_step(picked).chunk(2, dim=1)
        z = self.project_series(torch.cat([gather(half) for half in pooled.chunk(2)]))
        z_series, z_view = z.chunk(2)
        cluster = self.bank.assign(z)
        terms = {
            "intra": losses.intra_loss(steps, neighbours, far, temperature),
            "instance": losses.instance_loss(z, cluster, temperature),
            "prototype": losses.prototype_loss(z, self.bank.latent, cluster, temperature),
            "decoder": self.bank.decoder.loss(z_series, found.warped),
        }

        stride, values = self.encoder.stride, batch[..., : self.plan.channels]
        shift = stages.shift.gather(1, (anchor * stride).clamp(max=x.shape[1] - 1))
        origin = (anchor + (shift / stride).round().long()).clamp(min=0).minimum(counts - 1)
        if weights.steps:
            originals = self.project_step(self.encoder.read(of_x.float(), origin))
            before, after = (gather(side.flatten(0, 1)) for side in (originals, steps))
            terms["steps"] = losses.step_loss(before, after, temperature)
        if self.restorer is not None:
            terms["restore"] = self.restorer(picked[:, : anchor.shape[1]], origin, values)
        if self.predictor is not None and self.encoder.memory is not None:
            terms["predict"] = self.predictor(
                of_x.float(), self.encoder.memory.weight[:, 0], values
            )
        total = torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()
        return Outcome(total, terms, z_series.detach(), z_view.detach())


def _pick_tokens(
    counts: Tensor, anchors: int, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Spread anchors over `counts` (series, 1) tokens, each with a neighbour; mark far pairs."""
    place, offset = torch.rand(2, len(counts), anchors, generator=generator, device=counts.device)
    slots = torch.arange(anchors, device=counts.device)
    anchor = ((slots + place) * counts / anchors).long().minimum(counts - 1)
    reach = (counts // _NEIGHBOURHOODS).clamp(min=1)
    offset = (offset * 2 * reach).long() - reach
    offset = offset + (offset >= 0)
    inside = (anchor + offset >= 0) & (anchor + offset < counts)
    neighbour = (
        torch.where(inside, anchor + offset, anchor - offset).clamp(min=0).minimum(counts - 1)
    )
    return anchor, neighbour, (anchor[:, :, None] - neighbour[:, None]).abs() > reach[..., None]
