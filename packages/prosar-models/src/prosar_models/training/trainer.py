"""The loop around the method's step: batches, averaged weights, validation and reports."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from prosar_augment import SAMPLE_SIZE
from prosar_models.features.calibration import Calibration
from prosar_models.method import Outcome
from prosar_models.model import Model, OwnParts
from prosar_models.training import distributed
from prosar_models.training.devices import uses_bfloat16
from prosar_models.training.sampling import CPU, Sampler, global_stream, seeded
from prosar_models.training.state import Progress, State, Tensors
from prosar_models.training.transfer import inherited_weights

_REPORT_EVERY = 10
_VALIDATE_EVERY = 20
_VALIDATION_BATCHES = 2
_WARM_UP_STEPS = 10
_AVERAGED_SHARE = 0.1
_BATCHES, _NOISE, _VALIDATION, _SEEDS = range(4)


class Trainer:
    """Trains on from a state. Nothing depends on the planned number of steps or on stored random
    state, so a run that is stopped and continued equals an unbroken one."""

    def __init__(
        self,
        state: State,
        own: OwnParts,
        data: Sampler,
        validation: Sampler | None,
        source: Tensors | None = None,
    ) -> None:
        self.began, self.out_of_time = time.monotonic(), False
        self.start, self.data, self.validation = state, data, validation
        self.record, self.device = state.record, data.device
        self.config, self.resolved = state.record.config, state.record.resolved
        self.history = list(state.record.history)
        if self.record.step % _VALIDATE_EVERY and self.record.step < self.record.steps:
            # That step was validated only because it was the last.
            self.history[-1] = replace(self.history[-1], validation_loss=None)
        self.rank, ranks = distributed.join(self.device)
        share = math.ceil(self.resolved.batch_size / ranks)
        self.batch_size = share * ranks
        self.shard = slice(self.rank * share, (self.rank + 1) * share)

        self.model = Model(self.config, self.resolved, self.record.seed, own).to(self.device)
        self.method = self.model.train().method
        self.method.steps_done = state.record.step
        self.method.mixed_precision = uses_bfloat16(self.config.train.precision, self.device)
        self.calibration = Calibration(self.model, data, self.record.seed)
        stored = state.tensors or self._first_tensors(source)
        if state.tensors:
            self.model.load_weights(stored["initial"])
            self.calibration.fill_pool()
        self.model.load_weights(stored["live"])
        self.snapshots = {name: stored[name] for name in ("initial", "early")}
        self.best = stored.get("best", stored["final"])
        self.weights = self.model.served_parameters()
        self.average = {k: stored["average"][k].to(self.device, copy=True) for k in self.weights}
        self.optimiser = torch.optim.AdamW(
            self.method.parameters(), weight_decay=self.config.train.weight_decay, fused=True
        )
        self._restore_moments(stored.get("optimiser", {}))
        if ranks > 1:
            # The banks follow from gathered tensors, so they agree without being sent.
            self.optimiser.register_step_pre_hook(distributed.average_gradients)

    @property
    def step(self) -> int:
        return self.method.steps_done

    @property
    def finished(self) -> bool:
        stalled = self._validations_since_best() >= self.config.train.patience
        return stalled or self.out_of_time or self.step >= self.record.steps

    def run(self) -> Iterator[Progress]:
        """Train to the end, pausing with a report every few steps."""
        while not self.finished:
            count = min(_REPORT_EVERY - self.step % _REPORT_EVERY, self.record.steps - self.step)
            outcomes = [self.take_step() for _ in range(count)]
            if (limit := self.config.train.seconds) is not None:
                self.out_of_time = distributed.from_main(time.monotonic() - self.began >= limit)
            self.history.append(self._report(outcomes))
            if self.step <= _REPORT_EVERY:
                self.snapshots["early"] = self._averaged_model()
            validated = self.validation is not None and self.step % _VALIDATE_EVERY == 0
            if validated and self._validations_since_best() == 0:
                self.best = self._averaged_model()
            yield self.history[-1]

    def take_step(self) -> Outcome:
        """Draw a batch and train on it. Nothing here waits for the device."""
        step = self.step + 1
        share = min(1, step / _WARM_UP_STEPS)
        if self.resolved.head_width and self.resolved.encoder == "compact":
            # Past the steps that the data asks for, the head would learn its pool by heart.
            share *= min(1, self.resolved.auto_steps / step) ** 2
        self.optimiser.param_groups[0]["lr"] = self.resolved.learning_rate * share
        batch = self._draw(self.data, _BATCHES, step)
        with self._noise(_NOISE, step, self.rank) as generator:
            outcome = self.method.step(batch, self.optimiser, generator)
        if self.weights:  # a user's encoder may have none
            with torch.no_grad():
                share = 1 / (1 + _AVERAGED_SHARE * (step - 1))
                torch._foreach_lerp_([*self.average.values()], [*self.weights.values()], share)
        return outcome

    def state(self) -> State:
        """Copy all that is needed to use the model or to go on."""
        record = replace(
            self.record, step=self.step, finished=self.finished, history=tuple(self.history)
        )
        moments = {
            f"{name}:{key}": value
            for name, weight in self.model.named_parameters()
            for key, value in self.optimiser.state.get(weight, {}).items()
        }
        tensors = {
            **self.snapshots,
            "final": self.best,
            "live": _copied(self.model.state_dict()),
            "average": _copied(self.average),
            "optimiser": _copied(moments),
        }
        on_schedule = self._scheduled_scores()
        if self.step and record.best_step not in on_schedule:
            tensors["final"] = self._averaged_model()
            if on_schedule:  # a longer run would never have validated this step
                tensors["best"] = self.best
        return State(record, self.start.scaling, tensors)

    def _first_tensors(self, source: Tensors | None) -> dict[str, Tensors]:
        """Do all that training does except its steps, which makes "initial" a fair control."""
        size = max(SAMPLE_SIZE, self.resolved.latent_prototypes)
        self.method.seed_prototypes(self.data.draw(size, seeded(CPU, self.record.seed, _SEEDS)))
        if self.method.events is not None:
            self.method.seed_events(self.data.whole(seeded(CPU, self.record.seed, _SEEDS)))
        self.calibration.start()
        self.calibration.rescale(neighbours=self.config.patterns.neighbours, first=True)
        self.calibration.fill_pool()
        # Sums on a GPU vary in their last digits, so all ranks take the first one's start.
        initial = distributed.from_main(_copied(self.model.state_dict()))
        live = initial if source is None else inherited_weights(initial, source)
        return {"live": live, "average": live} | dict.fromkeys(
            ("initial", "early", "final"), initial
        )

    def _restore_moments(self, moments: Tensors) -> None:
        weights = dict(self.model.named_parameters())
        for key, value in moments.items():
            name, moment = key.rsplit(":", 1)
            self.optimiser.state[weights[name]][moment] = value.to(self.device, copy=True)

    def _draw(self, data: Sampler, *keys: int) -> Tensor:
        lots, lookahead = seeded(CPU, self.record.seed, *keys), self.method.losses.lookahead
        return data.draw(self.batch_size, lots, lookahead=lookahead, part=self.shard)

    @contextmanager
    def _noise(self, *keys: int) -> Iterator[torch.Generator]:
        """Give a step its generator, and seed the global one for a user's own parts."""
        generator = seeded(self.device, self.record.seed, *keys)
        with global_stream(self.device, generator.initial_seed() ^ 1):
            yield generator

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        """Lend the model the running mean of its encoder, and then undo every change."""
        live = {name: value.clone() for name, value in self.model.state_dict().items()}
        self.model.load_state_dict(self.average, strict=False)
        yield
        self.model.load_state_dict(live)

    def _averaged_model(self) -> Tensors:
        with self._averaged():
            self.calibration.rescale(neighbours=self.config.patterns.neighbours)
            return _copied(self.model.state_dict())

    def _report(self, outcomes: list[Outcome]) -> Progress:
        names = ["total", *outcomes[0].terms]
        table = torch.stack([torch.stack([o.total, *o.terms.values()]).detach() for o in outcomes])
        means = dict(zip(names, distributed.gather(table).mean(dim=0).tolist(), strict=True))
        self._stop_if_diverged(means)
        bank = self.method.bank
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
        if not broken and not all(weight.isfinite().all() for weight in self.model.parameters()):
            broken = ["a weight"]
        if broken:
            raise FloatingPointError(
                f"training diverged: {broken[0]} became NaN or infinite by step {self.step}; "
                f"lower train.learning_rate (now {self.resolved.learning_rate:g})"
            )

    @torch.no_grad()
    def _validation_loss(self) -> float | None:
        """Score fixed validation batches: by prediction where it is trained, else by the total."""
        due = self.step % _VALIDATE_EVERY == 0 or self.step == self.record.steps or self.out_of_time
        if self.validation is None or not due:
            return None
        scores = []
        with self._averaged():
            for number in range(_VALIDATION_BATCHES):
                batch = self._draw(self.validation, _VALIDATION, number)
                with self._noise(_VALIDATION, number, self.rank) as generator:
                    outcome = self.method(batch, generator)
                scores.append(outcome.terms.get("predict", outcome.total))
        return float(distributed.gather(torch.stack(scores)).mean())

    def _scheduled_scores(self) -> dict[int, float]:
        return {
            report.step: report.validation_loss
            for report in self.history
            if report.validation_loss is not None and report.step % _VALIDATE_EVERY == 0
        }

    def _validations_since_best(self) -> int:
        scores = list(self._scheduled_scores().values())
        return len(scores) - 1 - scores.index(min(scores)) if scores else 0


def effective_rank(z: Tensor) -> float:
    """Count the directions that `z` (series, features) uses. A collapse gives 1."""
    values = torch.linalg.svdvals((z - z.mean(dim=0)).cpu())
    return float(torch.special.entr(values / values.sum().clamp(min=1e-30)).sum().exp())


def _copied(tensors: Tensors) -> Tensors:
    return {name: value.detach().to("cpu", copy=True) for name, value in tensors.items()}
