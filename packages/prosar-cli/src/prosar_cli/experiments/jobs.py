"""The resumable job runner behind eval, ablate and sweep.

A job is one dataset, setting, variant and seed. Its result file is named by a hash of all that
decides the results, so an interrupted or shared-out command only ever does what is missing.
"""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Self

import prosar_models
from prosar_cli.experiments.records import FULL, Record, rows_of
from prosar_cli.experiments.tables import caveats
from prosar_cli.options import ARGUMENTS, Jobs, SplitName, TrainingOptions, comma_list
from prosar_cli.output.files import check_folder, check_output, write_json
from prosar_cli.output.terminal import complain, explain, say
from prosar_cli.runs import Run
from prosar_cli.runs.configuration import DataSpec, TrainingConfig, code_hash
from prosar_cli.runs.prepared import Prepared
from prosar_cli.runs.training import difference, find_run, new_run, obtain
from prosar_dtw import pairwise_distance
from prosar_eval import DatasetUnavailable, Result
from prosar_eval.protocols.identity import digest
from prosar_eval.protocols.results import BASELINES, METHODS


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


@dataclass
class Runner:
    """Does jobs and collects what they gave. With `run`, that run is the one model scored."""

    chosen: TrainingOptions
    options: Jobs
    split: SplitName
    run: Run | None = None
    records: list[Record] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    tested: int | None = None
    unavailable: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        inherited = TrainingConfig() if self.run is None else self.run.training
        self.training = inherited.varied(**self.chosen.given())
        self._shard, self._shards = _parse_shard(self.options.shard)
        asked = METHODS if self.options.methods is None else comma_list(self.options.methods)
        if unknown := [method for method in asked if method not in METHODS]:
            raise ValueError(f"no method is named {unknown[0]!r}; choose from {', '.join(METHODS)}")
        self._methods = asked
        self._seen: set[Path] = set()
        if self.run is not None and not self.run.finished:
            raise ValueError(f"{self.run.folder} is unfinished; use `prosar pretrain --resume`")
        prosar_models.resolve_device(self.chosen.device)
        check_folder(self.options.results)

    @property
    def scope(self) -> str:
        """What a table of these results must say of them."""
        labels = self.options.labels_per_class
        few = "" if labels is None else f", {labels} labels a class"
        return f"{self.split} scores, {self.training.describe()}{few}"

    def do(self, datasets: Sequence[DataSpec], variants: Sequence[Variant]) -> None:
        """Do this shard's jobs. Among several datasets or variants, one failure stops no other."""
        for variant in variants:
            self.training.varied(variant.settings)
        if self.options.json is not None:
            inputs = [self.chosen.config, *(file for data in datasets for file in data.files)]
            inputs += self.options.results.glob("*-" + "[0-9a-f]" * 16 + ".json")
            check_output(self.options.json, inputs=[*inputs, *(self.run.files if self.run else ())])
        seeds = range(self.training.seed, self.training.seed + self.options.seeds)
        # Jobs are numbered whether or not their data is here, so that all machines agree.
        numbers = count()
        for data in datasets:
            jobs = [(variant, seed) for variant in variants for seed in seeds]
            mine = [job for job in jobs if next(numbers) % self._shards == self._shard]
            prepared = self._prepare(data, tolerant=len(datasets) > 1) if mine else None
            if prepared is None:
                continue
            earlier = len(self.runs)
            for variant, seed in mine:
                try:
                    self._job(prepared, variant, seed, alone=len(datasets) * len(variants) == 1)
                except Exception as error:
                    if len(datasets) == 1 and (len(variants) == 1 or not self.records):
                        raise
                    name = "" if variant.name is None else f", {variant.name}"
                    self._fail(f"{prepared.title}{name}, seed {seed}", error)
            if self.split == "test" and self.options.labels_per_class is None:
                self._keep(prepared, self.runs[earlier:])

    def conclude(self) -> None:
        """Write --json, list what is missing, and raise if anything failed."""
        if self.options.json is not None:
            named = any(record.variant for record in self.records)
            rows = [
                asdict(row) | ({"variant": record.variant or FULL} if named else {})
                for record in self.records
                for row in record.rows
            ]
            write_json(self.options.json, rows)
        if self.unavailable:
            say(f"Not available, so left out: {', '.join(self.unavailable)}")
            say(f"For example: {next(iter(self.unavailable.values()))}")
        if self._shards > 1:
            say(
                f"This was shard {self.options.shard}. Copy every shard's files in "
                f"{self.options.results} together, and repeat the command without --shard"
            )
        if self.failed:
            raise ValueError(f"these failed, and the rest are kept: {'; '.join(self.failed)}")
        if self.unavailable:
            raise ValueError(f"{len(self.unavailable)} not available; see `prosar data list`")
        if self._shards == 1 and not self.records:
            raise ValueError(f"none of --methods {self.options.methods} applies here")

    def _prepare(self, data: DataSpec, *, tolerant: bool) -> Prepared | None:
        try:
            prepared = Prepared(
                data,
                data.load(),
                "test",
                self.training.settings,
                self.options.horizon or (),
            )
            if not tolerant:
                data.tell(prepared.source.train)
            if self.options.labels_per_class is not None and not prepared.classifies:
                raise ValueError(f"--labels-per-class needs labels, and {prepared.title} has none")
        except Exception as error:
            if not tolerant:
                raise
            name = data.source + (" univariate" if data.univariate else "")
            if isinstance(error, DatasetUnavailable):
                self.unavailable[name] = explain(error)
            else:
                self._fail(name, error)
            return None
        return prepared

    def _fail(self, job: str, error: Exception) -> None:
        self.failed[job] = explain(error)
        complain(f"{job} failed: {self.failed[job]}")

    def _job(self, prepared: Prepared, variant: Variant, seed: int, *, alone: bool) -> None:
        labels, split, device = self.options.labels_per_class, self.split, self.chosen.device
        methods = [method for method in variant.methods if method in self._methods]
        base = replace(self.training, seed=seed)
        training = base.varied(variant.chosen | variant.settings)
        blank = Record(
            [],
            split=split,
            labels_per_class=labels,
            data=prepared.key,
            design=code_hash(),
            published=prepared.data.is_published and not self.options.horizon,
            caveats=prepared.caveats,
        )
        scope: dict[str, Any] = {"split": split, "labels_per_class": labels}
        run = self.run
        if run is not None:
            _check_named(run, prepared, training)
        design = digest(blank.design, (run.config, run.weights) if run else training.config())

        def score_encoder(missing: list[str]) -> list[Result]:
            nonlocal run
            short = variant.name is None and seed == self.training.seed and self._shards == 1
            fresh = self.options.fresh
            run = run or obtain(prepared, training, self.chosen, short_name=short, fresh=fresh)
            say(f"Evaluating {run.folder} on {prepared.title}: {', '.join(missing)}")
            return prepared.score(run.model(device), methods=missing, seed=seed, **scope)

        # The baselines come first: they are quick, and fail on the same data as the rest would.
        self._cached(
            prepared,
            replace(blank, caveats=blank.caveats + prepared.baseline_caveats(**scope)),
            [method for method in methods if method in prepared.baselines],
            lambda _: prepared.score_baselines(pairwise_distance, **scope),
        )
        blank = replace(blank, tuned=variant.tuned, chosen=variant.chosen)
        self._cached(
            prepared,
            replace(blank, training=base, variant=variant.name, design=design),
            [method for method in methods if method not in BASELINES],
            score_encoder,
        )
        if variant.name is None and (run := run or find_run(prepared, training)) and run.finished:
            self.runs.append(run)
            if alone and seed == self.training.seed:
                run.make_latest()

    def _keep(self, prepared: Prepared, runs: list[Run]) -> None:
        """Give the dataset's runs the results of all their seeds, for the report."""
        records = [r for r in self.records if r.data == prepared.key and r.variant is None]
        self.tested = prepared.tested
        told = {"arguments": ARGUMENTS, "caveats": caveats(records), "tested": self.tested}
        for run in runs:
            run.keep_results(rows_of(records), published=all(r.published for r in records), **told)

    def _cached(
        self,
        prepared: Prepared,
        blank: Record,
        methods: list[str],
        compute: Callable[[list[str]], list[Result]],
    ) -> None:
        """Collect the rows of `methods`. Only those not in the job's file are computed."""
        if not methods:
            return
        key = digest(asdict(replace(blank, caveats=[])))
        stem = re.sub(r"[^\w.-]+", "-", prepared.title)[:64]
        kind = "model" if blank.training else "baselines"
        path = self.options.results / f"{stem}-{kind}-{key}.json"
        if path in self._seen:
            return
        record = Record.read(path) if path.exists() else blank
        # A named run of format 1 has no hash of its weights, so stored figures may be others'.
        fresh = self.options.fresh or (self.run is not None and blank.training is not None)
        stored = [row for row in record.rows if not (fresh and row.method in methods)]
        if missing := [m for m in methods if all(row.method != m for row in stored)]:
            new = [row for row in compute(missing) if row.method in missing]
            record = replace(blank, rows=stored + new, written=time.time())
            record.write(path)
        elif blank.training is not None:
            say(f"Reusing the results in {path}")
        self._seen.add(path)
        self.records.append(replace(record, rows=[r for r in record.rows if r.method in methods]))


def _check_named(run: Run, prepared: Prepared, training: TrainingConfig) -> None:
    if reason := difference(run, new_run(prepared, training, run.folder)):
        raise ValueError(f"cannot score {run.folder}: it {reason}; leave out --run to pretrain")


def _parse_shard(text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text or "1/1")
    if found is None or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"--shard takes I/N with I from 1 to N, such as 2/4; got {text!r}")
    return int(found[1]) - 1, int(found[2])
