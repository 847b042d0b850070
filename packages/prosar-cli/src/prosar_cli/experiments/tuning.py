"""Tuning each dataset within the paper's Table 6: a sweep on validation data, then one test."""

from collections.abc import Sequence
from dataclasses import replace

from prosar_cli.experiments.planning import Entry, Experiment, Variant
from prosar_cli.experiments.runner import Runner
from prosar_cli.experiments.sweeps import Sweep
from prosar_cli.output.terminal import say
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.prepared import Prepared
from prosar_eval.protocols.results import TRAINED
from prosar_eval.protocols.tuning import candidates


def runner_for(experiment: Experiment, *, tune: int) -> Runner:
    return TuningRunner(experiment, tune) if tune else Runner(experiment)


class TuningRunner(Runner):
    """Tries `count` settings on each dataset, and does its jobs with the best.

    The trials are the jobs that shards share out. Test data waits for the command without --shard.
    """

    def __init__(self, experiment: Experiment, count: int) -> None:
        super().__init__(experiment)
        if experiment.run or experiment.own or experiment.split != "test":
            raise ValueError(
                "--tune trains ProSAR and scores the test split; "
                "leave out --run, --model and --split"
            )
        trained = [method for method in experiment.methods if method in TRAINED]
        if not trained:
            raise ValueError(f"--tune picks by {' or '.join(TRAINED)}; name one in --methods")
        self._count = count
        self._picker = trained[0] if self.options.methods else "probe"
        options = replace(self.options, results=self.options.results / "trials", seeds=1)
        self._trials = Runner(replace(experiment, options=options, split="validation"))
        self._trials.failed, self._trials.unavailable = self.failed, self.unavailable
        held = list(experiment.training.settings)
        if experiment.training.config()["train.steps"] is not None:
            held.append("train.epochs")  # they would have no effect
        self._points = [Variant.at(point, (self._picker,)) for point in candidates(count, held)]

    @property
    def scope(self) -> str:
        return f"{super().scope}, best of {self._count} settings"

    def do(self, datasets: Sequence[DataSpec], variants: Sequence[Variant]) -> None:
        self._trials.do(datasets, self._points)
        if self._shards == 1:
            super().do(datasets, variants)

    def _plan(self, prepared: Prepared, variant: Variant, seed: int) -> list[Entry]:
        records = [record for record in self._trials.records if record.data == prepared.key]
        if not records:
            raise ValueError("none of its trials finished")
        sweep = Sweep.from_records(records, self._points, self._picker, {})
        if variant.name is None and seed == self.experiment.training.seed:
            say(f"{prepared.title}. {sweep.conclusion}")
        return super()._plan(prepared, replace(variant, tuned=self._count, chosen=sweep.best), seed)
