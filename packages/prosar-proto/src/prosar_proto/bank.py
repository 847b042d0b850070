"""The latent and time-domain prototypes, and their refinement (section 3.2.2)."""

from collections.abc import Callable
from functools import wraps

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prosar_proto.clustering import first_neighbour_roots
from prosar_proto.config import BankConfig
from prosar_proto.decoder import Decoder
from prosar_proto.usage import Usage

_SINKHORN_TEMPERATURE = 0.05  # as in SwAV (Caron et al., 2020)
_PAIRING_MOMENTUM = 0.95  # about twenty batches count, as one has few series a prototype
# Steps outside the segments count a little, so that the background averages out to flat.
_BACKGROUND_WEIGHT = 0.3
# A decoded prototype has no weight once it misses this share of the prototype's variance.
_DECODER_TOLERANCE = 0.25


def _without_grad_or_autocast[**P, Result](method: Callable[P, Result]) -> Callable[P, Result]:
    """Run a method of the bank without gradients, and outside any caller's autocast."""

    @wraps(method)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> Result:
        bank = args[0]
        assert isinstance(bank, PrototypeBank)
        with torch.no_grad(), torch.autocast(bank.latent.device.type, enabled=False):
            return method(*args, **kwargs)

    return wrapped


class PrototypeBank(nn.Module):
    """K latent and K_t time-domain prototypes, with the decoder that links them.

    State changes only in the `refine_*` methods, in operations of fixed shape that never wait
    for the device, and all of it is in the `state_dict`.

    Parameters
    ----------
    latent : (K, features)
        The first latent prototypes, such as the embeddings of some series.
    time : (K_t, length, channels)
        The first time-domain prototypes.
    config : BankConfig, optional
    """

    latent: Tensor
    time: Tensor
    pairing: Tensor

    def __init__(self, latent: Tensor, time: Tensor, *, config: BankConfig | None = None) -> None:
        super().__init__()
        if latent.ndim != 2 or time.ndim != 3:
            raise ValueError(
                "expected prototypes of shapes (K, features) and (K_t, length, channels), got "
                f"{tuple(latent.shape)} and {tuple(time.shape)}"
            )
        self.config = config or BankConfig()
        self.register_buffer("latent", F.normalize(latent.detach(), dim=1))
        self.register_buffer("time", time.detach().clone())
        self.register_buffer("pairing", time.new_zeros(len(time), len(latent)))
        self.decoder = Decoder(latent.shape[1], time.shape[1], time.shape[2]).to(time)
        self.latent_usage = Usage(len(latent)).to(time.device)
        self.time_usage = Usage(len(time)).to(time.device)

    @_without_grad_or_autocast
    def similarity(self, z: Tensor) -> Tensor:
        """Return the cosine (series, K) of embeddings `z` with the latent prototypes."""
        return F.normalize(z, dim=1) @ self.latent.T

    def assign(self, z: Tensor) -> Tensor:
        """Give each embedding a latent prototype (series,), spreading the batch over the bank."""
        scores = (self.similarity(z) / _SINKHORN_TEMPERATURE).softmax(dim=1)
        for _ in range(self.config.balance_rounds):
            scores = F.normalize(F.normalize(scores, p=1, dim=0, eps=1e-30), p=1, dim=1)
        return scores.argmax(dim=1)

    @_without_grad_or_autocast
    def refine_latent(self, z: Tensor, z_view: Tensor) -> None:
        """Move latent prototypes towards the FINCH centroids of a batch and its views.

        A series' first neighbour is its own view, so the pairs are taken as FINCH's first
        partition and the next one is used.
        """
        pairs = F.normalize(z, dim=1) + F.normalize(z_view, dim=1)
        clusters = _members(first_neighbour_roots(pairs), len(z), z.dtype)
        centroids = F.normalize(clusters @ pairs, dim=1)  # zero where no cluster is named
        nearest = (centroids @ self.latent.T).argmax(dim=1)
        target = F.normalize(_members(nearest, len(self.latent), z.dtype) @ centroids, dim=1)
        moved = self.latent * self.config.latent_momentum + target * (
            1 - self.config.latent_momentum
        )
        moved = torch.where(target.any(dim=1, keepdim=True), moved, self.latent)

        best, choice = self.similarity(z).max(dim=1)
        dead, donor = self.latent_usage.record(_members(choice, len(self.latent), z.dtype), -best)
        self.latent.copy_(F.normalize(torch.where(dead[:, None], z[donor], moved), dim=1))

    @_without_grad_or_autocast
    def refine_time(
        self, z: Tensor, warped: Tensor, mask: Tensor, prototype: Tensor, distance: Tensor
    ) -> None:
        """Fuse the centroids of raw segments with decoded latent prototypes.

        Parameters
        ----------
        z : (series, features)
        warped : (series, length, channels)
            Each series on the time axis of its best prototype; NaN where missing.
        mask : (series, length)
            1 inside its semantic segments.
        prototype, distance : (series,)
            That prototype's index, and the distance to it.
        """
        members = _members(prototype, len(self.time), z.dtype)
        weight = (mask[..., None] + _BACKGROUND_WEIGHT) * ~warped.isnan()
        mass = torch.tensordot(members, weight, dims=1)
        total = torch.tensordot(members, warped.nan_to_num() * weight, dims=1)
        centroids = torch.where(mass > 0, total / mass, self.time)

        # The two banks are indexed apart: prototypes are paired by the series that they share.
        shared = members @ _members(self.similarity(z).argmax(dim=1), len(self.latent), z.dtype).T
        self.pairing.lerp_(shared, 1 - _PAIRING_MOMENTUM)
        decoded = self.decoder(self.latent[self.pairing.argmax(dim=1)])
        fused = centroids.lerp(decoded, self.config.fusion * self._decoder_weight(decoded))
        moved = self.time.lerp(fused, 1 - self.config.time_momentum**mass)

        dead, donor = self.time_usage.record(members, distance.nan_to_num(posinf=0))
        seeds = warped[donor]
        self.time.copy_(torch.where(dead[:, None, None] & ~seeds.isnan(), seeds, moved))

    def _decoder_weight(self, decoded: Tensor) -> Tensor:
        """Rate each decoded prototype (K_t, 1, 1), from 0 while it is poor to 1 if it is exact."""
        error = (decoded - self.time).square().mean(dim=(1, 2), keepdim=True)
        centred = self.time - self.time.mean(dim=1, keepdim=True)
        variance = centred.square().mean(dim=(1, 2), keepdim=True)
        return (1 - error / (_DECODER_TOLERANCE * variance + 1e-12)).clamp(min=0)


def _members(labels: Tensor, count: int, dtype: torch.dtype) -> Tensor:
    """Turn `labels` (series,) into a (count, series) table of ones and zeros."""
    return (labels == torch.arange(count, device=labels.device)[:, None]).to(dtype)
