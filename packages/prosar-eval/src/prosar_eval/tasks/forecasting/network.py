"""What the forecaster asks of a quantile network, and where it finds one."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any, Protocol, Self

from prosar_eval.tasks.arrays import Array

_ENTRY_POINT = "prosar.quantile_network"


class QuantileNetwork(Protocol):
    """A trained network that gives the quantiles at `levels` for any series, origin and lead.

    Series are laid end to end: `values` is (targets, rows), and `starts` holds each series' first
    row and then the number of rows.
    """

    @property
    def levels(self) -> tuple[float, ...]: ...

    @property
    def weights(self) -> Mapping[str, Array]: ...

    def with_weights(self, weights: Mapping[str, Array]) -> Self: ...

    def untrained(self) -> Self: ...

    def without_spikes(self, values: Array, starts: Array, periods: tuple[int, ...]) -> Array:
        """`values` with NaN for each reading that the network would not learn a level from."""

    def history(
        self, values: Array, starts: Array, days: Array | None, periods: tuple[int, ...]
    ) -> Any:
        """The series in the form that `predict` and `adapted` take."""

    def with_known(
        self, history: Any, known: Array, mean: Array, spread: Array, horizon: int
    ) -> Any:
        """Add standardised inputs (inputs, rows) and the targets' scales (targets, series)."""

    def predict(self, history: Any, series: Array, origins: Array, horizon: int) -> Array:
        """(origins, targets, horizon, levels). An origin is the last row that a forecast sees."""

    def adapted(self, history: Any, stop: Array, horizon: int) -> Self:
        """A copy that is trained further on each series' rows before `stop`."""


def quantile_network(model: object) -> QuantileNetwork | None:
    """The model's own network, or else the one that `prosar-models` installs, if it is there."""
    make = getattr(model, "quantile_network", None)
    if make is None and (installed := entry_points(group=_ENTRY_POINT)):
        make = next(iter(installed)).load()
    return None if make is None else make()
