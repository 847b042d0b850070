"""What `Forecaster.predict` returns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from prosar_eval.tasks.arrays import Array


@dataclass(frozen=True)
class Forecast:
    """The steps after each series' end.

    Attributes
    ----------
    values, lower, upper : (series, horizon, targets), the median and the interval's ends
    mean, naive : likewise, the forecast of least squared error, and seasonal naive's
    times : the future time stamps of each series, or step numbers
    columns, ids : the names of the targets and of the series
    quantiles : dict from each level that was asked for to (series, horizon, targets)
    """

    values: Array
    lower: Array
    upper: Array
    mean: Array
    naive: Array
    times: tuple[pd.Index, ...]
    columns: tuple[str, ...]
    ids: tuple[str, ...] | None
    quantiles: dict[float, Array]

    def to_frame(self) -> pd.DataFrame:
        """A row for each future step: `series` if there are several or they have ids, `time`,
        then for each target `NAME`, `NAME_lower`, `NAME_upper` and quantiles as in `NAME_q0.1`."""
        series, horizon, _ = self.values.shape
        parts = {"": self.values, "_lower": self.lower, "_upper": self.upper}
        parts |= {f"_q{level:.10g}": part for level, part in self.quantiles.items()}
        cells = np.stack(list(parts.values()), axis=3)
        names = [name + suffix for name in self.columns for suffix in parts]
        frame = pd.DataFrame(cells.reshape(series * horizon, -1), columns=names)
        frame.insert(0, "time", self.times[0].append(list(self.times[1:])), allow_duplicates=True)
        if self.ids is not None or series > 1:
            labels = np.repeat(np.arange(series) if self.ids is None else self.ids, horizon)
            frame.insert(0, "series", labels, allow_duplicates=True)
        return frame

    def packed(self) -> dict[str, Any]:
        """The fields as arrays and plain values."""
        zone = getattr(self.times[0], "tz", None)
        times = [pd.DatetimeIndex(t).tz_convert(None) for t in self.times] if zone else self.times
        plain = {"times": np.stack(times), "quantiles": tuple(self.quantiles.items())}
        return vars(self) | plain | {"zone": zone and str(zone)}

    @classmethod
    def unpacked(cls, *, times: Array, zone: str | None, quantiles: Any, **fields: Any) -> Self:
        stamps = (
            pd.to_datetime(t, utc=True).tz_convert(zone) if zone else pd.Index(t) for t in times
        )
        return cls(times=tuple(stamps), quantiles=dict(quantiles), **fields)
