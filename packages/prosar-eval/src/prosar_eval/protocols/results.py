"""One measured figure, and the names of the methods and splits that produce it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Split = Literal["test", "validation"]

HEADS = ("prosar", "untrained")
PROBES = ("probe", "untrained-probe")
TRAINED = DEFAULT_METHODS = ("prosar", "probe")
UNTRAINED = ("untrained", "untrained-probe")
FORECASTING_BASELINES = ("seasonal-naive", "linear", "last-value")
CLASSIFICATION_BASELINES = ("1nn-dtw",)
BASELINES = FORECASTING_BASELINES + CLASSIFICATION_BASELINES
METHODS = TRAINED + UNTRAINED + BASELINES


@dataclass(frozen=True)
class Result:
    """`setting` and `horizon` are None for classification; `seed` is None for baselines."""

    dataset: str
    setting: str | None
    method: str
    seed: int | None
    horizon: int | None
    metric: str
    value: float


def check_request(split: str, methods: Sequence[str] = ()) -> None:
    if split not in ("test", "validation"):
        raise ValueError(f"unknown split {split!r}: choose test or validation")
    for method in methods:
        if method not in HEADS + PROBES:
            raise ValueError(f"unknown method {method!r}: choose from {', '.join(HEADS + PROBES)}")
