"""One measured figure, and the names of the methods and splits that produce it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Split = Literal["test", "validation"]

HEADS = ("prosar", "untrained")
PROBES = ("probe", "untrained-probe")
DEFAULT_METHODS = ("prosar", "probe")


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
