"""A sweep's validation scores, kept for the sensitivity figure."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Self

from prosar_cli.experiments.records import Record, rows_of
from prosar_cli.output.files import RUNS, check_format, read_json, write_json
from prosar_eval.protocols.summary import as_loss, by_seed, metrics_in_order

if TYPE_CHECKING:
    from prosar_cli.experiments.planning import Variant

FORMAT = 1
SWEEPS = RUNS / "sweeps"


@dataclass(frozen=True)
class Point:
    """The varied settings, and for each metric a score a seed, averaged over the horizons."""

    settings: dict[str, str]
    scores: dict[str, list[float]]


@dataclass(frozen=True)
class Sweep:
    """Validation scores of `method` as the keys of `varied` change; `metric` picks the best."""

    dataset: str
    setting: str | None
    metric: str
    method: str
    varied: dict[str, list[str]]
    points: list[Point]

    @property
    def best(self) -> dict[str, str]:
        metric = self.metric
        return min(self.points, key=lambda p: as_loss(fmean(p.scores[metric]), metric)).settings

    @property
    def conclusion(self) -> str:
        best = " ".join(f"--set {key}={value}" for key, value in self.best.items())
        return f"Best by validation {self.metric} of {self.method}: {best or 'no change'}"

    @classmethod
    def from_records(
        cls,
        records: list[Record],
        variants: Sequence[Variant],
        method: str,
        varied: dict[str, list[str]],
    ) -> Self:
        """Collect one dataset's `records`. A variant that has none is left out."""
        first = records[0].rows[0]
        metrics = metrics_in_order(row.metric for row in records[0].rows)
        points = []
        for variant in variants:
            if rows := rows_of([record for record in records if record.variant == variant.name]):
                scores = {m: [*by_seed(rows, method, m)[first.dataset].values()] for m in metrics}
                points.append(Point(variant.settings, scores))
        return cls(first.dataset, first.setting, metrics[0], method, varied, points)

    @classmethod
    def read(cls, path: Path) -> Self:
        with read_json(path) as content:
            check_format(path, content.pop("format"), FORMAT)
            return cls(points=[Point(**point) for point in content.pop("points")], **content)

    def write(self, path: Path) -> None:
        write_json(path, {"format": FORMAT, **asdict(self)})
