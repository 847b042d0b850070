"""Result files: one a job, and complete in itself, so that copying files together merges them."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from prosar_cli.output.files import check_format, read_json, write_json
from prosar_cli.runs.configuration import TrainingConfig
from prosar_eval import Result

FORMAT = 2
FULL = "Full"  # what the unchanged method is called beside its variants


@dataclass(frozen=True)
class Record:
    """The results of one job. Another tool's file needs only `format` and `rows`.

    Attributes
    ----------
    training : what was pretrained, before any variant; None for baselines and own models.
    model : the name of a user's own model, with the training options that it was given.
    fixed_features : whether the probe saw fixed features beside the encoder's. None for baselines,
        and in format 1.
    variant : the name of an ablation or of a sweep's point.
    tuned, chosen : how many settings were tried on validation data, and the best of them.
    data, design : hashes of the data, and of every setting and the packages' source.
    published : whether the data is the paper's, so that its figures may stand beside these.
    written : seconds since 1970. Where files overlap, the newest counts.
    """

    rows: list[Result]
    training: TrainingConfig | None = None
    model: str | None = None
    fixed_features: bool | None = None
    variant: str | None = None
    split: str = "test"
    labels_per_class: int | None = None
    data: str = ""
    design: str = ""
    published: bool = True
    caveats: list[str] = field(default_factory=list)
    written: float = 0.0
    tuned: int = 0
    chosen: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        with read_json(path) as content:
            check_format(path, content.pop("format"), FORMAT)
            rows = [Result(**row) for row in content.pop("rows")]
            if not all(isinstance(row.value, int | float) for row in rows):
                raise TypeError("a value is not a number")
            training = content.pop("recipe", None)
            return cls(rows, None if training is None else TrainingConfig(**training), **content)

    def write(self, path: Path) -> None:
        content = asdict(self)
        write_json(path, {"format": FORMAT, "recipe": content.pop("training"), **content})


def current(records: list[Record]) -> list[Record]:
    """Oldest first, without those made under defaults or code that a newer file replaced."""

    def job(record: Record) -> tuple[object, ...]:
        training = record.training and record.training.describe()
        scope = record.split, record.labels_per_class
        return record.data, training, record.model, record.tuned, record.variant, scope

    ordered = sorted(records, key=lambda record: record.written)
    newest = {job(record): record.design for record in ordered}
    return [record for record in ordered if record.design == newest[job(record)]]


def rows_of(records: list[Record]) -> list[Result]:
    return [row for record in current(records) for row in record.rows]
