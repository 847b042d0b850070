"""The training loop: Algorithm 1."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from prosar_augment import SAMPLE_SIZE, Stages
from prosar_dtw import Segmentation
from prosar_models import distributed
from prosar_models.calibration import Calibration
from prosar_models.devices import uses_bfloat16
from prosar_models.losses import effective_rank
from prosar_models.network import Network, Outcome
from prosar_models.sampling import Sampler, seeded
from prosar_models.state import Progress, State, Tensors

_REPORT_EVERY = 10
_VALIDATE_EVERY = 20
_VALIDATION_BATCHES = 2
_WARM_UP_STEPS = 10
_AVERAGED_SHARE = 0.1
_SNAPSHOTS = ("initial", "early", "served")
_BATCHES, _NOISE, _VALIDATION, _SEEDS = range(4)


class Trainer:
    """Trains on from a state. Nothing depends on the planned number of steps or on stored random
    state, so a run that is stopped and continued equals an unbroken one."""

    def __init__(self, state: State, data: Sampler, validation: Sampler | None) -> None:
        self.start, self.data, self.validation = state, data, validation
        self.record, self.device = state.record, data.device
        self.config, self.plan = state.record.config, state.record.plan
        self.step = state.record.step
        self.history = list(state.record.history)
        self.snapshots = {k: v for k, v in state.tensors.items() if k in _SNAPSHOTS}
        self.bfloat16 = uses_bfloat16(self.config.train.precision, self.device)
        self.rank, ranks = distributed.join(self.device)
        share = math.ceil(self.plan.batch_size / ranks)
        self.batch_size, self.shard = (
            share * ranks,
            slice(self.rank * share, (self.rank + 1) * share),
        )

        self.network = Network(self.config, self.plan, self.record.seed).to(self.device)
        self.calibration = Calibration(self.network, data, self.record.seed)
        if "live" in state.tensors:
            self.network.load_state_dict(state.tensors["live"])
        else:
            size = max(SAMPLE_SIZE, self.plan.latent_prototypes)
            self.network.seed_prototypes(data.draw(size, self._generator(_SEEDS)))
            self.calibration.start()
            # Sums on a GPU vary in their last digits, so all ranks take the first one's start.
            initial = distributed.from_main(_copied(self.network.state_dict()))
            self.network.load_state_dict(initial)
            self.snapshots = dict.fromkeys(_SNAPSHOTS, initial)
        self.weights = dict(self.network.encoder.named_parameters(prefix="encoder"))
        average = state.tensors.get("average", self.weights)
        self.average = {k: average[k].detach().to(self.device, copy=True) for k in self.weights}
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=self.config.train.weight_decay, fused=True
        )
        self._restore_moments(state.tensors.get("optimiser", {}))
        self.losses_of: nn.Module = self.network
        if ranks > 1:
            # The buffers follow from gathered tensors, so they agree without being broadcast.
            self.losses_of = nn.parallel.DistributedDataParallel(
                self.network, broadcast_buffers=False
            )

    def run(self) -> Iterator[Progress]:
        """Train to the end, pausing with a report every few steps."""
        while not self.finished:
            count = min(_REPORT_EVERY - self.step % _REPORT_EVERY, self.record.steps - self.step)
            outcomes = [self.take_step() for _ in range(count)]
            self.history.append(self._report(outcomes))
            if self.step <= _REPORT_EVERY:
                self.snapshots["early"] = self._averaged_network()
            if self.history[-1].validation_loss is not None and self._validations_since_best() == 0:
                self.snapshots["served"] = self._averaged_network()
            yield self.history[-1]

    @property
    def finished(self) -> bool:
        stalled = self._validations_since_best() >= self.config.train.patience
        return stalled or self.step >= self.record.steps

    def take_step(self) -> Outcome:
        """One pass through Algorithm 1. Nothing in it waits for the device."""
        self.step += 1
        batch = self.data.draw(self.batch_size, self._generator(_BATCHES, self.step), self.shard)
        generator = self._generator(_NOISE, self.step, self.rank)
        found, stages = self.make_views(batch, generator)
        outcome: Outcome = self.losses_of(batch, stages, found, generator, bfloat16=self.bfloat16)

        warmth = min(1, self.step / _WARM_UP_STEPS)
        self.optimiser.param_groups[0]["lr"] = self.plan.learning_rate * warmth
        self.optimiser.zero_grad()
        outcome.total.backward()
        self.optimiser.step()
        with torch.no_grad():
            weight = 1 / (1 + _AVERAGED_SHARE * (self.step - 1))
            torch._foreach_lerp_(list(self.average.values()), list(self.weights.values()), weight)

        self.refine(outcome, found)
        return outcome

    def make_views(self, batch: Tensor, generator: torch.Generator) -> tuple[Segmentation, Stages]:
        """Segment this rank's instances and make their views; gather what all ranks share."""
        x = batch[:, : self.plan.window]
        found = self.network.segment(x)
        shared = ("warped", "warped_mask", "prototype", "distance")
        gathered = replace(found, **{k: distributed.gather(getattr(found, k)) for k in shared})
        return gathered, self.network.view(x, found, generator)

    def refine(self, outcome: Outcome, found: Segmentation) -> None:
        """Refine both banks, when it is their turn."""
        every, bank = self.config.prototypes.refine_every, self.network.bank
        if every and self.step % every == 0:
            bank.refine_latent(outcome.z, outcome.z_view)
            bank.refine_time(
                outcome.z, found.warped, found.warped_mask, found.prototype, found.distance
            )

    def state(self) -> State:
        """Copy all that is needed to use the model or to go on."""
        moments = {
            f"{name}:{key}": value
            for name, weight in self.network.named_parameters()
            for key, value in self.optimiser.state.get(weight, {}).items()
        }
        validated = any(report.validation_loss is not None for report in self.history)
        tensors = {
            **self.snapshots,
            **({} if validated else {"served": self._averaged_network()}),
            "live": _copied(self.network.state_dict()),
            "average": _copied(self.average),
            "optimiser": _copied(moments),
        }
        record = replace(
            self.record, step=self.step, finished=self.finished, history=tuple(self.history)
        )
        return State(record, self.start.scaling, tensors)

    def _restore_moments(self, moments: Tensors) -> None:
        weights = dict(self.network.named_parameters())
        for key, value in moments.items():
            name, moment = key.split(":")
            self.optimiser.state[weights[name]][moment] = value.to(self.device, copy=True)

    def _generator(self, *keys: int) -> torch.Generator:
        return seeded(self.device, self.record.seed, *keys)

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        """Lend the network the running mean of its encoder, and then undo every change."""
        live = {name: value.clone() for name, value in self.network.state_dict().items()}
        self.network.load_state_dict(self.average, strict=False)
        yield
        self.network.load_state_dict(live)

    def _averaged_network(self) -> Tensors:
        with self._averaged():
            if self.step:
                self.calibration.weigh(neighbours=self.config.patterns.neighbours)
            return _copied(self.network.state_dict())

    def _report(self, outcomes: list[Outcome]) -> Progress:
        names = ["total", *outcomes[0].terms]
        table = torch.stack([torch.stack([o.total, *o.terms.values()]).detach() for o in outcomes])
        means = dict(zip(names, distributed.gather(table).mean(dim=0).tolist(), strict=True))
        self._stop_if_diverged(means)
        bank = self.network.bank
        return Progress(
            step=self.step,
            steps=self.record.steps,
            losses=means,
            latent_in_use=int(bank.latent_usage.in_use()),
            latent_total=len(bank.latent),
            time_in_use=int(bank.time_usage.in_use()),
            time_total=len(bank.time),
            effective_rank=effective_rank(outcomes[-1].z),
            validation_loss=self._validation_loss(),
        )

    def _stop_if_diverged(self, means: dict[str, float]) -> None:
        broken = [f"the {name} loss" for name in reversed(means) if not math.isfinite(means[name])]
        if not broken and not all(weight.isfinite().all() for weight in self.network.parameters()):
            broken = ["a weight"]
        if broken:
            raise FloatingPointError(
                f"training diverged: {broken[0]} became NaN or infinite by step {self.step}; "
                f"lower train.learning_rate (now {self.plan.learning_rate:g})"
            )

    @torch.no_grad()
    def _validation_loss(self) -> float | None:
        """Score fixed validation batches: by prediction where it is trained, else by the total."""
        if self.validation is None or self.step % _VALIDATE_EVERY:
            return None
        scores = []
        with self._averaged():
            for number in range(_VALIDATION_BATCHES):
                generator = self._generator(_VALIDATION, number)
                batch = self.validation.draw(self.batch_size, generator, self.shard)
                found, stages = self.make_views(batch, generator)
                outcome = self.network(batch, stages, found, generator, bfloat16=self.bfloat16)
                scores.append(outcome.terms.get("predict", outcome.total))
        return float(distributed.gather(torch.stack(scores)).mean())

    def _validations_since_best(self) -> int:
        scores = [r.validation_loss for r in self.history if r.validation_loss is not None]
        return len(scores) - 1 - scores.index(min(scores)) if scores else 0


def _copied(tensors: Tensors) -> Tensors:
    return {name: value.detach().to("cpu", copy=True) for name, value in tensors.items()}
