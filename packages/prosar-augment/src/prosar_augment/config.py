"""The settings of a view."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

Share = Annotated[float, Field(ge=0, le=1)]
Strength = Annotated[float, Field(ge=0, le=10)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class ViewConfig:
    """How a series is turned into its view (section 3.2.1b).

    Attributes
    ----------
    kind : str
        "semantic" is the paper's view. The others are its ablations: "global" treats the whole
        series as one segment; "jitter", "cutout" and "random" ignore the prototypes.
    max_shift : float
        The largest move towards the prototype's timing, as a share of the series' length.
    warp : float
        Spread of a random smooth shift added to that move, as a share of the series' length.
    amplitude_noise : float
        Relative noise on each STFT amplitude inside the segments.
    gain : float
        Spread of the log of a random gain that each channel's amplitudes share.
    offset : float
        Noise on each channel's level, in units of how much the prototypes' levels differ.
    strong_noise : float
        Noise outside the segments, in units of the channel's spread.
    mask_ratio : float
        The share of what lies outside the segments that is blanked, in sub-segments.
    """

    kind: Literal["semantic", "global", "jitter", "cutout", "random"] = "semantic"
    max_shift: Share = 0.05
    warp: Share = 0.05
    amplitude_noise: Strength = 0.1
    gain: Strength = 0.3
    offset: Strength = 1.0
    strong_noise: Strength = 0.3
    mask_ratio: Share = 0.3
