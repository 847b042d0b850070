"""Tuning each dataset within the paper's Table 6: a sweep on validation data, then one test."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from prosar_cli.experiments.jobs import Runner, Variant
from prosar_cli.output.terminal import say
from prosar_cli.runs.configuration import DataSpec
from prosar_cli.runs.prepared import Prepared
from prosar_cli.sweeps import Sweep
from prosar_eval.protocols.results import TRAINED
from prosar_eval.protocols.tuning import candidates


@dataclass
class TuningRunner(Runner):
    """Tries `count` settings on each dataset, and does its jobs with the best. 0 tunes nothing.

    The trials are the jobs that shards share out. Test data waits for the command without --shard.
    """

    count: int = 0
    trials: Runner = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.count and (self.run is not None or self.split != "test"):
            raise ValueError("--tune trains and scores the test split; leave out --run and --split")
        trained = [method for method in self._methods if method in TRAINED]
        if self.count and not trained:
            raise ValueError(f"--tune picks by {' or '.join(TRAINED)}; name one in --methods")
        self._picker = trained[0] if trained and self.options.methods else "probe"
        options = replace(self.options, results=self.options.results / "trials", seeds=1)
        self.trials = Runner(self.chosen, options, "validation", failed=self.failed)
        self.trials.unavailable = self.unavailable
        held = list(self.training.settings)
        if self.training.config()["train.steps"] is not None:
            held.append("train.epochs")  # they would have no effect
        self._points = [Variant.at(p, (self._picker,)) for p in candidates(self.count, held)]

    @property
    def scope(self) -> str:
        return super().scope + (f", best of {self.count} settings" if self.count else "")

    def do(self, datasets: Sequence[DataSpec], variants: Sequence[Variant]) -> None:
        if self.count:
            self.trials.do(datasets, self._points)
        if not self.count or self._shards == 1:
            super().do(datasets, variants)

    def _job(self, prepared: Prepared, variant: Variant, seed: int, *, alone: bool) -> None:
        if self.count:
            if not (records := [r for r in self.trials.records if r.data == prepared.key]):
                raise ValueError("none of its trials finished")
            sweep = Sweep.of(records, self._points, self._picker, {})
            variant = replace(variant, tuned=self.count, chosen=sweep.best)
            if variant.name is None and seed == self.training.seed:
                say(f"{prepared.title}. {sweep.conclusion}")
        super()._job(prepared, variant, seed, alone=alone)
