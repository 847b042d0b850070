"""Result files: one a job, and complete in itself, so that copying files together merges them."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, with_config

from prosar_cli.output.files import check_format, read_json, write_json
from prosar_cli.runs.configuration import TrainingConfig
from prosar_eval import Result

FORMAT = 2
FULL = "Full"  # what the unchanged method is called beside its variants


@with_config(extra="forbid")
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

    @staticmethod
    def read(path: Path) -> Record:
        """Format 2 only adds `model` and `fixed_features`, so format 1 is read as it is."""
        with read_json(path) as content:
            check_format(path, content.pop("format"), FORMAT)
            content["training"] = content.pop("recipe", None)
            return _RECORD.validate_python(content)

    def write(self, path: Path) -> None:
        training = self.training
        recipe = training and {
            "preset": training.preset,
            "settings": training.settings,
            "steps": training.steps,
            "seed": training.seed,
            "start": training.start and Path(training.start).name,
        }
        content = {
            "format": FORMAT,
            "recipe": recipe,
            "model": self.model,
            "fixed_features": self.fixed_features,
            "variant": self.variant,
            "split": self.split,
            "labels_per_class": self.labels_per_class,
            "data": self.data,
            "design": self.design,
            "published": self.published,
            "caveats": self.caveats,
            "written": self.written,
            "tuned": self.tuned,
            "chosen": self.chosen,
            "rows": [asdict(row) for row in self.rows],
        }
        write_json(path, content)


_RECORD = TypeAdapter(Record)


def current(records: list[Record]) -> list[Record]:
    """Oldest first, without those made under defaults or code that a newer file replaced."""

    def job(record: Record) -> tuple[object, ...]:
        if record.model is not None:  # no table may mix two versions of a user's source
            return (record.model,)
        training = record.training and record.training.describe()
        scope = record.split, record.labels_per_class
        return record.data, training, record.tuned, record.variant, scope

    ordered = sorted(records, key=lambda record: record.written)
    newest = {job(record): record.design for record in ordered}
    return [record for record in ordered if record.design == newest[job(record)]]


def rows_of(records: list[Record]) -> list[Result]:
    return [row for record in current(records) for row in record.rows]
