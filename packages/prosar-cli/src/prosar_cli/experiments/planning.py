"""What a job's result file already holds, the job that fills in the rest, and storing its outcome.

A job is one dataset, setting, variant and seed. Its result file is named by a hash of all that
decides the results, so an interrupted or shared-out command only ever does what is missing.
"""

import re
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from prosar_cli.experiments.jobs import Job, Outcome
from prosar_cli.experiments.options import JobOptions, Recordings, SplitName
from prosar_cli.experiments.own_model import OwnModel
from prosar_cli.experiments.records import Record
from prosar_cli.options import TrainingOptions, comma_list
from prosar_cli.output.files import check_folder
from prosar_cli.output.terminal import note, say
from prosar_cli.runs import Run
from prosar_cli.runs.configuration import TrainingConfig, code_hash
from prosar_cli.runs.prepared import Prepared
from prosar_cli.runs.training import difference, find_run, new_run, obtain
from prosar_eval.protocols.identity import digest
from prosar_eval.protocols.results import BASELINES, METHODS, PROBES, UNTRAINED
from prosar_models import resolve_device


@dataclass(frozen=True)
class Variant:
    """Settings laid over the training configuration, and the methods to score.

    `chosen` lies under `settings`, and was the best of the `tuned` settings that were tried.
    """

    name: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    methods: tuple[str, ...] = METHODS
    tuned: int = 0
    chosen: dict[str, str] = field(default_factory=dict)

    @classmethod
    def at(cls, point: dict[str, str], methods: tuple[str, ...]) -> Self:
        """A sweep's point, named after its settings."""
        return cls(" ".join(map("=".join, point.items())) or "untuned", point, methods)


@dataclass(kw_only=True)
class Entry:
    """One result file, and which of its methods the command asks for.

    Attributes
    ----------
    record : what the file holds so far.
    tested : how many independent series an accuracy rests on.
    training : how to pretrain, with the variant and the seed; None for the baselines.
    run : the finished run that holds the model, if there is one.
    """

    path: Path
    record: Record
    methods: list[str]
    tested: int | None
    training: TrainingConfig | None = None
    run: Run | None = None

    @property
    def missing(self) -> list[str]:
        stored = {row.method for row in self.record.rows}
        return [method for method in self.methods if method not in stored]

    @property
    def asked(self) -> Record:
        return replace(self.record, rows=[r for r in self.record.rows if r.method in self.methods])


@dataclass
class Experiment:
    """A command's options. `run` or `own`, if given, is the model that it scores."""

    chosen: TrainingOptions
    options: JobOptions
    split: SplitName
    recordings: Recordings = field(default_factory=Recordings)
    run: Run | None = None
    own: OwnModel | None = None

    def __post_init__(self) -> None:
        inherited = TrainingConfig() if self.run is None else self.run.training
        self.training = inherited.varied(**self.chosen.given())
        # The product's tasks add models of their own, so only the probes compare encoders.
        usual = METHODS if self.own is None else PROBES + BASELINES
        self.methods = usual if self.options.methods is None else comma_list(self.options.methods)
        if unknown := [method for method in self.methods if method not in METHODS]:
            raise ValueError(f"no method is named {unknown[0]!r}; choose from {', '.join(METHODS)}")
        if self.run is not None and not self.run.is_pretrained:
            raise ValueError(f"{self.run.folder} holds no weights; leave out --run to pretrain")
        if self.run is not None and not self.run.finished:
            raise ValueError(f"{self.run.folder} is unfinished; use `prosar pretrain --resume`")
        if self.options.scheduler is None:  # a cluster's devices are not this machine's
            resolve_device(self.chosen.device)
        check_folder(self.options.results)

    def baselines_entry(self, prepared: Prepared, variant: Variant) -> Entry:
        methods = [m for m in variant.methods if m in self.methods and m in prepared.baselines]
        blank, labels = self._blank(prepared), self.options.labels_per_class
        shortcuts = prepared.baseline_caveats(split=self.split, labels_per_class=labels)
        return self._entry(prepared, replace(blank, caveats=blank.caveats + shortcuts), methods)

    def model_entry(self, prepared: Prepared, variant: Variant, seed: int) -> Entry:
        methods = [m for m in variant.methods if m in self.methods and m not in BASELINES]
        base = replace(self.training, seed=seed)
        training = base.varied(variant.chosen | variant.settings)
        blank = self._blank(prepared)
        if self.own is not None:
            name = self.own.name(training)
            if not self.own.has_control(prepared, training):
                note([f"{name} has no method `untrained`, so it is scored without that control"])
                methods = [method for method in methods if method not in UNTRAINED]
            blank = replace(blank, model=name, design=digest(blank.design, self.own.key))
            return self._entry(prepared, blank, methods, training)

        run = self.run
        if run and (reason := difference(run, new_run(prepared, training, run.folder))):
            raise ValueError(f"cannot score {run.folder}: it {reason}; leave out --run to pretrain")
        blank = replace(
            blank,
            training=base,
            variant=variant.name,
            tuned=variant.tuned,
            chosen=variant.chosen,
            design=digest(blank.design, (run.config, run.weights) if run else training.config()),
        )
        entry = self._entry(prepared, blank, methods, training)
        if run is None and self._keeps_runs(prepared) and not (self.options.fresh and methods):
            run = find_run(prepared, training)
        entry.run = run if run and run.finished and run.model_path.exists() else None
        return entry

    def job(self, prepared: Prepared, entry: Entry) -> Job:
        """The job for what `entry` lacks."""
        training = entry.training
        job = Job(
            prepared=prepared,
            methods=entry.missing,
            split=self.split,
            labels_per_class=self.options.labels_per_class,
            training=training,
            own=self.own,
        )
        if training is None:
            return job
        if self._keeps_runs(prepared):
            if not self.options.in_this_process:
                weights = _weights_of(entry.run) if entry.run else None
                job = replace(job, pretrained=weights, returns_weights=weights is None)
            else:  # training in the run's folder shows its progress, and can be resumed
                entry.run = self.run or self._obtain(prepared, entry, training)
                job = replace(job, pretrained=entry.run.model(self.chosen.device))
        name = entry.record.model or entry.record.variant or "ProSAR"
        subject = entry.run.folder if entry.run else f"{name}, seed {training.seed},"
        say(f"Evaluating {subject} on {prepared.title}: {', '.join(job.methods)}")
        return job

    def store(self, prepared: Prepared, entry: Entry, outcome: Outcome) -> None:
        entry.record = replace(entry.record, rows=entry.record.rows + outcome.rows)
        if outcome.fixed_features is not None:
            entry.record = replace(entry.record, fixed_features=outcome.fixed_features)
        self._write(entry)
        if entry.training is not None and not self.options.in_this_process:
            say(f"Wrote {entry.path}")
        if entry.training is not None and outcome.weights is not None:
            entry.run = self._obtain(prepared, entry, entry.training, outcome.weights)

    def reuse(self, entry: Entry) -> None:
        """Take a file that lacks nothing."""
        if entry.training is not None:
            say(f"Reusing the results in {entry.path}")
        if entry.record.model is not None:  # after an edit is undone, these are again the newest
            self._write(entry)

    def is_first(self, entry: Entry) -> bool:
        """Whether an entry is of the unchanged method and the first seed."""
        return entry.record.variant is None and entry.record.training == self.training

    def _keeps_runs(self, prepared: Prepared) -> bool:
        """No other command could open a run of a user's code, or of windows cut for a score."""
        return self.own is None and not prepared.is_grouped

    def _obtain(
        self,
        prepared: Prepared,
        entry: Entry,
        training: TrainingConfig,
        weights: bytes | None = None,
    ) -> Run:
        short_name, fresh = self.is_first(entry) and not self.options.shard, self.options.fresh
        return obtain(
            prepared, training, self.chosen, short_name=short_name, fresh=fresh, weights=weights
        )

    def _blank(self, prepared: Prepared) -> Record:
        as_in_paper = not self.options.horizon and not prepared.is_grouped
        return Record(
            [],
            split=self.split,
            labels_per_class=self.options.labels_per_class,
            data=prepared.key,
            design=code_hash(),
            published=prepared.data.is_published and as_in_paper,
            caveats=prepared.caveats,
        )

    def _entry(
        self,
        prepared: Prepared,
        blank: Record,
        methods: list[str],
        training: TrainingConfig | None = None,
    ) -> Entry:
        key = digest(asdict(replace(blank, caveats=[])), training and training.seed)
        stem = re.sub(r"[^\w.-]+", "-", prepared.title)[:64]
        path = self.options.results / f"{stem}-{'model' if training else 'baselines'}-{key}.json"
        stored = Record.read(path) if methods and path.exists() else blank
        # A named run of format 1 has no hash of its weights, so stored figures may be others'.
        again = methods if self.options.fresh or (self.run and training) else []
        record = replace(
            blank,
            rows=[row for row in stored.rows if row.method not in again],
            fixed_features=stored.fixed_features,
            written=stored.written,
        )
        return Entry(
            path=path, record=record, methods=methods, tested=prepared.tested, training=training
        )

    @staticmethod
    def _write(entry: Entry) -> None:
        entry.record = replace(entry.record, written=time.time())
        entry.record.write(entry.path)


def _weights_of(run: Run) -> bytes:
    run.model("cpu")  # this refuses a file that is not the run's own
    return run.model_path.read_bytes()
