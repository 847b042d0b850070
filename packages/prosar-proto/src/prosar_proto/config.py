"""The settings of a prototype bank."""

from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class BankConfig:
    """How prototypes are refined (section 3.2.2).

    Attributes
    ----------
    latent_momentum : float
        What a latent prototype keeps of itself when a FINCH centroid updates it (alpha_z).
    time_momentum : float
        What a time-domain prototype keeps of itself for each series that it attracts.
    fusion : float
        The decoder's largest weight against the centroid of raw segments (alpha_x).
    balance_rounds : int
        Sinkhorn rounds that spread a batch over the latent prototypes; 0 takes the nearest.
    """

    latent_momentum: Share = 0.8
    time_momentum: Share = 0.97
    fusion: Share = 0.5
    balance_rounds: Annotated[int, Field(ge=0, le=100)] = 3
