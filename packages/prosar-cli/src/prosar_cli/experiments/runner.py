"""The runner behind eval, ablate, sweep and reproduce: it does whichever jobs are missing."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from itertools import count, product
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from prosar_cli.experiments.jobs import Job
from prosar_cli.experiments.loading import prepare
from prosar_cli.experiments.planning import Entry, Experiment, Variant
from prosar_cli.experiments.records import FULL, Record, rows_of
from prosar_cli.experiments.tables import caveats
from prosar_cli.experiments.workers import LocalProcesses, ThisProcess, Workers, completed
from prosar_cli.options import ARGUMENTS
from prosar_cli.output.files import check_output, write_json
from prosar_cli.output.terminal import complain, explain, say
from prosar_cli.runs import Run
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.prepared import Prepared
from prosar_eval import DatasetUnavailable


class _Ticket(NamedTuple):
    """What the caller remembers of a job while a worker does it."""

    label: str
    prepared: Prepared
    entry: Entry


class _Share(NamedTuple):
    """This shard's variants and seeds of one dataset, and their entries so far by path."""

    data: DataSpec
    pairs: list[tuple[Variant, int]]
    entries: dict[Path, Entry]


class Runner:
    """Does an experiment's jobs and collects what they gave."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.options = experiment, experiment.options
        self.unavailable: dict[str, str] = {}
        self.failed: dict[str, str] = {}
        self._shard, self._shards = _parse_shard(self.options.shard)
        self._shares: list[_Share] = []

    @property
    def scope(self) -> str:
        """What a table of these results must say of them."""
        own, training = self.experiment.own, self.experiment.training
        model = training.describe() if own is None else own.name(training)
        labels = self.options.labels_per_class
        few = "" if labels is None else f", {labels} labels a class"
        return f"{self.experiment.split} scores, {model}{few}"

    @property
    def entries(self) -> list[Entry]:
        """Those that lack nothing, in the order of their jobs, whichever job ended first."""
        planned = (entry for share in self._shares for entry in share.entries.values())
        return [entry for entry in planned if not entry.missing]

    @property
    def records(self) -> list[Record]:
        return [entry.asked for entry in self.entries if entry.methods]

    @property
    def runs(self) -> list[Run]:
        return [entry.run for entry in self.entries if entry.run]

    def do(self, datasets: Sequence[DataSpec], variants: Sequence[Variant]) -> None:
        """Do this shard's jobs, and store the results of each as they arrive."""
        for variant in variants:
            self.experiment.training.varied(variant.settings)
        self._check_json(datasets)
        with closing(self._workers()) as workers:
            for ticket, future in completed(workers, self._missing_jobs(datasets, variants)):
                with self._going_on(ticket.label, datasets, variants):
                    self.experiment.store(ticket.prepared, ticket.entry, future.result())
        self._give_runs_their_results()
        if len(datasets) == len(variants) == 1:
            for entry in filter(self.experiment.is_first, self.entries):
                if entry.run:
                    entry.run.make_latest()

    def conclude(self) -> None:
        """Write --json, list what is missing, and raise if anything failed."""
        if self.options.json is not None:
            write_json(self.options.json, _json_rows(self.records))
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

    def _workers(self) -> Workers:
        device = self.experiment.chosen.device
        if self.options.in_this_process:
            return ThisProcess(device)
        if self.options.scheduler is None:
            return LocalProcesses(self.options.jobs, device)
        if find_spec("distributed") is None:
            raise ValueError("--scheduler needs the cluster extra: pip install distributed")
        from prosar_cli.experiments.cluster import Cluster

        return Cluster(self.options.scheduler, device)

    def _missing_jobs(
        self, datasets: Sequence[DataSpec], variants: Sequence[Variant]
    ) -> Iterator[tuple[_Ticket, Job]]:
        shares = list(self._share_out(datasets, variants))
        self._shares += shares
        if len(shares) > 1 and not self.options.in_this_process:
            shares = self._largest_first(shares)
        for share in shares:
            prepared = self._prepare(share.data, alone=len(datasets) == 1)
            if prepared is None:
                continue
            for variant, seed in share.pairs:
                label = ", ".join(filter(None, [prepared.title, variant.name, f"seed {seed}"]))
                with self._going_on(label, datasets, variants):
                    for entry in self._plan(prepared, variant, seed):
                        unused = not entry.methods and entry.run is None
                        if unused or entry.path in share.entries or label in self.failed:
                            continue
                        share.entries[entry.path] = entry
                        if entry.missing:
                            job = self.experiment.job(prepared, entry)
                            yield _Ticket(label, prepared, entry), job
                        elif entry.methods:
                            self.experiment.reuse(entry)

    def _share_out(
        self, datasets: Sequence[DataSpec], variants: Sequence[Variant]
    ) -> Iterator[_Share]:
        """Jobs are numbered whether or not their data is here, so that all machines agree."""
        first_seed, numbers = self.experiment.training.seed, count()
        seeds = range(first_seed, first_seed + self.options.seeds)
        for data in datasets:
            pairs = product(variants, seeds)
            if mine := [pair for pair in pairs if next(numbers) % self._shards == self._shard]:
                yield _Share(data, mine, {})

    def _largest_first(self, shares: list[_Share]) -> list[_Share]:
        """Longest-processing-time scheduling: a long job that starts last leaves workers idle.

        Training time follows the number of series. The data is not kept, as it may not all fit.
        """
        sized = []
        for share in shares:
            if prepared := self._prepare(share.data, alone=False):
                sized.append((prepared.pretraining.train.shape, share))
        return [share for _, share in sorted(sized, key=itemgetter(0), reverse=True)]

    def _plan(self, prepared: Prepared, variant: Variant, seed: int) -> list[Entry]:
        """The baselines come first: they are quick, and fail on the same data as the rest would."""
        return [
            self.experiment.baselines_entry(prepared, variant),
            self.experiment.model_entry(prepared, variant, seed),
        ]

    def _prepare(self, data: DataSpec, *, alone: bool) -> Prepared | None:
        try:
            return prepare(data, self.experiment, tell=alone)
        except Exception as error:
            if alone:
                raise
            name = data.source + (" univariate" if data.univariate else "")
            if isinstance(error, DatasetUnavailable):
                self.unavailable[name] = explain(error)
            else:
                self._fail(name, explain(error))
            return None

    @contextmanager
    def _going_on(
        self, label: str, datasets: Sequence[DataSpec], variants: Sequence[Variant]
    ) -> Iterator[None]:
        """Let a job fail alone, unless its failure would only recur in all the others."""
        try:
            yield
        except Exception as error:
            would_recur = len(datasets) == 1 and (len(variants) == 1 or not self.records)
            if would_recur and self.options.in_this_process:
                raise
            self._fail(label, explain(error))

    def _fail(self, label: str, reason: str) -> None:
        self.failed[label] = reason
        complain(f"{label} failed: {reason}")

    def _check_json(self, datasets: Sequence[DataSpec]) -> None:
        if self.options.json is None:
            return
        own, run = self.experiment.own, self.experiment.run
        inputs = [
            self.experiment.chosen.config,
            *(file for data in datasets for file in data.files),
            *self.options.results.glob("*-" + "[0-9a-f]" * 16 + ".json"),
            *(run.files if run else ()),
            *(file.path for file in (own.modules.values() if own else ())),
        ]
        check_output(self.options.json, inputs=inputs)

    def _give_runs_their_results(self) -> None:
        """Give each dataset's runs the test results of all their seeds, for the report."""
        if self.experiment.split != "test" or self.options.labels_per_class is not None:
            return
        unchanged = [record for record in self.records if record.variant is None]
        for entry in self.entries:
            if entry.run and entry.record.variant is None:
                records = [record for record in unchanged if record.data == entry.record.data]
                entry.run.keep_results(
                    rows_of(records),
                    published=all(record.published for record in records),
                    arguments=ARGUMENTS,
                    caveats=caveats(records),
                    tested=entry.tested,
                )


def _json_rows(records: list[Record]) -> list[dict[str, Any]]:
    """Rows name their variant, and their own model, only if the command has any."""
    variants, models = any(r.variant for r in records), any(r.model for r in records)
    return [
        asdict(row)
        | ({"variant": record.variant or FULL} if variants else {})
        | ({"model": record.model} if models else {})
        for record in records
        for row in record.rows
    ]


def _parse_shard(text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text or "1/1")
    if found is None or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"--shard takes I/N with I from 1 to N, such as 2/4; got {text!r}")
    return int(found[1]) - 1, int(found[2])
