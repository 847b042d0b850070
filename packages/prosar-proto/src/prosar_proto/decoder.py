"""The decoder from latent space back to time."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HIDDEN = 128


class Decoder(nn.Module):
    """The three-layer MLP of Table 6, from (series, features) to (series, length, channels)."""

    def __init__(self, features: int, length: int, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(features, _HIDDEN),
            nn.GELU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.GELU(),
            nn.Linear(_HIDDEN, length * channels),
            nn.Unflatten(1, (length, channels)),
        )

    def forward(self, z: Tensor) -> Tensor:
        # Prototypes are directions, so only the direction may count; features keep unit variance.
        decoded: Tensor = self.layers(F.normalize(z, dim=1) * z.shape[1] ** 0.5)
        return decoded

    def loss(self, z: Tensor, series: Tensor) -> Tensor:
        """Return the mean squared error of rebuilding `series`. No gradient reaches `z`."""
        error = torch.where(series.isnan(), 0, self(z.detach()) - series.nan_to_num())
        return error.square().mean()
