"""Which prototypes attract series, and which are dead."""

import torch
from torch import Tensor, nn

# An evenly used bank gives each prototype this many series in the span that counts as recent.
_TURNS = 8


class Usage(nn.Module):
    """Counts the series seen since each of `count` prototypes was last nearest to one."""

    idle: Tensor
    age: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.span = _TURNS * count
        self.register_buffer("idle", torch.full((count,), self.span))
        self.register_buffer("age", torch.zeros(count, dtype=torch.long))

    def in_use(self) -> Tensor:
        """Count the prototypes that attracted a series recently. Reseeding does not count."""
        return (self.idle < self.span).sum()

    def record(self, members: Tensor, misfit: Tensor) -> tuple[Tensor, Tensor]:
        """Note a batch, and pick a series to replace each dead prototype.

        Parameters
        ----------
        members : (prototypes, series)
            1 where the prototype is the series' nearest.
        misfit : (series,)
            How badly each series is served. The worst become the new seeds.

        Returns
        -------
        dead : bool (prototypes,)
        donor : int (prototypes,)
        """
        series = members.shape[1]
        self.idle.add_(series).masked_fill_(members.any(dim=1), 0)
        dead = self.idle.minimum(self.age.add_(series)) > 2 * self.span
        place = dead.cumsum(dim=0) - 1
        dead &= place < series
        self.age.masked_fill_(dead, 0)
        return dead, misfit.argsort(descending=True, stable=True)[place.clamp(0, series - 1)]
