"""The loop around the method's step: batches, averaged weights, validation and reports."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from prosar_augment import SAMPLE_SIZE
from prosar_models import distributed
from prosar_models.devices import uses_bfloat16
from prosar_models.inference import Runner
from prosar_models.method import Outcome
from prosar_models.model import Model, OwnParts
from prosar_models.optimiser import AdamW
from prosar_models.seeding import CPU, seeded_generator, seeded_globally
from prosar_models.state import Progress, Tensors, TrainingState
from prosar_models.training.calibration import Calibration
from prosar_models.training.sampling import Sampler
from prosar_models.training.transfer import inherited_weights

_REPORT_EVERY = 10  # a report waits for the device, and the steps between two do not
_VALIDATE_EVERY = 20
_VALIDATION_BATCHES = 2  # always the same ones, so that few suffice to compare two steps
_WARM_UP_STEPS = 10
_AVERAGED_SHARE = 0.1  # the running mean of the weights spans about this share of the steps so far
# Keys that give each use of random numbers a stream of its own.
_BATCHES, _NOISE, _VALIDATION, _FIRST_PROTOTYPES = range(4)


class Trainer:
    """Trains on from a state.

    Nothing depends on the planned number of steps or on stored random state, so a run that is
    stopped and continued equals an unbroken one.

    Parameters
    ----------
    source : the weights of another model, to start the encoder from
    """

    def __init__(
        self,
        state: TrainingState,
        own: OwnParts,
        data: Sampler,
        validation: Sampler | None,
        source: Tensors | None = None,
    ) -> None:
        self.began, self.out_of_time = time.monotonic(), False
        self.start, self.config, self.resolved = state, state.config, state.resolved
        self.data, self.validation, self.device = data, validation, data.device
        self.history = list(state.history)
        if state.step % _VALIDATE_EVERY and state.step < state.steps:
            # That step was validated only because it was the last.
            self.history[-1] = replace(self.history[-1], validation_loss=None)

        self.rank, ranks = distributed.join(self.device)
        per_rank = math.ceil(self.resolved.batch_size / ranks)
        self.batch_size = per_rank * ranks
        self.shard = slice(self.rank * per_rank, (self.rank + 1) * per_rank)

        self.model = Model(self.config, self.resolved, state.seed, own).to(self.device)
        self.method = self.model.train().method
        self.method.steps_done = state.step
        self.method.mixed_precision = uses_bfloat16(self.config.train.precision, self.device)
        self.calibration = Calibration(self.model, data, state.seed)
        if state.tensors:
            stored = state.tensors
            self.model.load_weights(stored["initial"])
            self.calibration.fill_pool()
        else:
            stored = self._first_tensors(source)
        self.model.load_weights(stored["live"])
        self.event_masks = self._event_masks()
        self.snapshots = {name: stored[name] for name in ("initial", "early")}
        self.best = stored.get("best", stored["final"])
        self.weights = self.model.served_parameters()
        self.average = {k: stored["average"][k].to(self.device, copy=True) for k in self.weights}

        self.optimiser = AdamW(
            self.model.named_parameters(),
            learning_rate=self.resolved.learning_rate,
            weight_decay=self.config.train.weight_decay,
            state=stored.get("optimiser"),
            synchronised=ranks > 1,  # the banks follow from gathered tensors, so they agree anyway
        )

    @property
    def step(self) -> int:
        return self.method.steps_done

    @property
    def finished(self) -> bool:
        stalled = self._validations_since_best() >= self.config.train.patience
        return stalled or self.out_of_time or self.step >= self.start.steps

    def run(self) -> Iterator[Progress]:
        """Train to the end, pausing with a report every few steps."""
        while not self.finished:
            count = min(_REPORT_EVERY - self.step % _REPORT_EVERY, self.start.steps - self.step)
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
        self.optimiser.learning_rate = self._learning_rate(step)
        batch, events = self._draw(self.data, _BATCHES, step)
        with self._noise(_NOISE, step, self.rank) as generator:
            outcome = self.method.step(batch, self.optimiser, generator, events=events)
        if self.weights:  # a user's encoder may have none
            with torch.no_grad():
                share = 1 / (1 + _AVERAGED_SHARE * (step - 1))
                torch._foreach_lerp_([*self.average.values()], [*self.weights.values()], share)
        return outcome

    def _learning_rate(self, step: int) -> float:
        share = min(1, step / _WARM_UP_STEPS)
        if self.resolved.head_width and self.resolved.encoder == "compact":
            # Past the automatic number of steps, the neighbour head would overfit its pool.
            share *= min(1, self.resolved.auto_steps / step) ** 2
        return self.resolved.learning_rate * share

    def state(self) -> TrainingState:
        """Copy all that is needed to use the model or to go on."""
        state = replace(
            self.start, step=self.step, finished=self.finished, history=tuple(self.history)
        )
        tensors = {
            **self.snapshots,
            "final": self.best,
            "live": _copied(self.model.state_dict()),
            "average": _copied(self.average),
            "optimiser": _copied(self.optimiser.state),
        }
        on_schedule = self._scheduled_scores()
        if self.step and state.best_step not in on_schedule:
            tensors["final"] = self._averaged_model()
            if on_schedule:  # a longer run would never have validated this step
                tensors["best"] = self.best
        return replace(state, tensors=tensors)

    def _first_tensors(self, source: Tensors | None) -> dict[str, Tensors]:
        """Do all that training does except its steps, which makes "initial" a fair control."""
        size = max(SAMPLE_SIZE, self.resolved.latent_prototypes)
        self.method.seed_prototypes(
            self.data.draw(size, seeded_generator(CPU, self.start.seed, _FIRST_PROTOTYPES))
        )
        if self.method.events is not None:
            self.method.seed_events(
                self.data.whole(seeded_generator(CPU, self.start.seed, _FIRST_PROTOTYPES))
            )
        self.calibration.start()
        self.calibration.rescale(neighbours=self.config.patterns.neighbours, first=True)
        self.calibration.fill_pool()
        # Sums on a GPU vary in their last digits, so all ranks take the first one's start.
        initial = distributed.from_main(_copied(self.model.state_dict()))
        live = initial if source is None else inherited_weights(initial, source)
        snapshots = dict.fromkeys(("initial", "early", "final"), initial)
        return snapshots | {"live": live, "average": live}

    def _event_masks(self) -> Tensor | None:
        """Mark the events (series, time) of all training series once, as they never change.

        With more series than a usual run draws, it is cheaper to do so batch by batch.
        """
        drawn = self.resolved.auto_steps * self.resolved.batch_size
        finder = self.method.events
        if finder is None or not finder.applies or len(self.data.array) > drawn:
            return None
        pieces = Runner(self.model, self.data.scaling, self.device).pieces(self.data.array)
        return torch.cat([finder(x[..., : self.resolved.channels]).cpu() for x in pieces])

    def _draw(self, data: Sampler, *keys: int) -> tuple[Tensor, Tensor | None]:
        """Return this process's part of a batch, and its events if those are known."""
        generator = seeded_generator(CPU, self.start.seed, *keys)
        series, start = (index[self.shard] for index in data.choose(self.batch_size, generator))
        window = self.resolved.window
        batch = data.cut(series, start, window + self.method.losses.lookahead)
        if data is not self.data or self.event_masks is None:
            return batch, None
        events = self.event_masks[series[:, None], start[:, None] + torch.arange(window)]
        return batch, events.to(self.device, non_blocking=True)

    @contextmanager
    def _noise(self, *keys: int) -> Iterator[torch.Generator]:
        """Give a step its generator, and seed the global one for a user's own parts."""
        generator = seeded_generator(self.device, self.start.seed, *keys)
        with seeded_globally(self.device, generator.initial_seed() ^ 1):
            yield generator

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        """Load the running mean of the encoder's weights, and restore the model afterwards."""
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
            steps=self.start.steps,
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
        due = self.step % _VALIDATE_EVERY == 0 or self.step == self.start.steps or self.out_of_time
        if self.validation is None or not due:
            return None
        scores = []
        with self._averaged():
            for number in range(_VALIDATION_BATCHES):
                batch, _ = self._draw(self.validation, _VALIDATION, number)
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
    """The effective rank of `z` (series, features): Roy and Vetterli, 2007. A collapse gives 1."""
    values = torch.linalg.svdvals((z - z.mean(dim=0)).cpu())
    return float(torch.special.entr(values / values.sum().clamp(min=1e-30)).sum().exp())


def _copied(tensors: Tensors) -> Tensors:
    return {name: value.detach().to("cpu", copy=True) for name, value in tensors.items()}
