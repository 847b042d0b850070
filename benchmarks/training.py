"""The training step, its share of views and refinement, and causal encoding.

`python -m benchmarks.training` times only the steps and those shares.
"""

import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.harness import Row, Timing, measure
from benchmarks.plain_encoders import PlainEncoder
from prosar_models import CoSTEncoder, ProSAR, model
from prosar_models.training import fitting
from prosar_models.training.trainer import Trainer

# Series, steps and channels of the training splits.
SHAPES = {
    "PenDigits": (7494, 8, 2),
    "JapaneseVowels": (270, 26, 12),
    "Handwriting": (150, 152, 3),
    "ArticularyWordRecognition": (275, 144, 9),
    "ETTh1": (1, 8640, 7),
    "Cricket": (108, 1197, 6),
    "StandWalkJump": (12, 2500, 4),
}


def walks(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32).cumsum(axis=1)


def wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def trainer_for(x: np.ndarray, device: str, **parameters) -> Trainer:
    """Return the trainer that `fit` would run, before its first step."""
    with patch.object(fitting, "train", side_effect=lambda trainer, *_: trainer.state()) as train:
        ProSAR(device=device, **parameters).fit(x)
    return train.call_args.args[0]


def view_shares(device: str, quick: bool) -> Iterator[Row]:
    for name, shape in list(SHAPES.items())[: 2 if quick else None]:
        trainer, spent = trainer_for(walks(*shape), device), []

        def timed(method, spent=spent):
            def call(*arguments):
                wait(device)
                start = time.perf_counter()
                result = method(*arguments)
                wait(device)
                spent.append(time.perf_counter() - start)
                return result

            return call

        def take_steps(count, trainer=trainer):
            for _ in range(count):
                trainer.take_step()
            wait(device)

        take_steps(4)
        for part in ("segment", "make_view", "refine"):
            setattr(trainer.method, part, timed(getattr(trainer.method, part)))
        whole = measure(lambda: take_steps(40), budget=0)
        note = f"views and refinement: {sum(spent) / whole.seconds:.0%}"
        if trainer.event_masks is not None:
            once = measure(trainer._event_masks, budget=0).seconds
            note += f"; events are found once, in the time of {40 * once / whole.seconds:.0f} steps"
        yield Row("training step", name, Timing(whole.seconds / 40, whole.peak_mb), note=note)


class PlainCoST(PlainEncoder):
    defaults = CoSTEncoder.defaults

    def __init__(self, inputs, **options):
        super().__init__(inputs, trend=True, **options)


def paper_step(device: str, quick: bool) -> Iterator[Row]:
    # Dropout is off because the two would lay the same random numbers out differently.
    settings = {
        "encoder.kind": "cost",
        "encoder.dropout": 0,
        "train.precision": "float32",
        "train.batch_size": 4 if quick else 32,
    }
    x, parameters = walks(1, 8640, 7), {"preset": "paper", "settings": settings}
    ours = trainer_for(x, device, **parameters)
    with patch.dict(model.ENCODERS, cost=PlainCoST):
        plain = trainer_for(x, device, **parameters)
    losses = [trainer.take_step().total.item() for trainer in (ours, plain)]
    np.testing.assert_allclose(*losses, rtol=1e-2)
    timings = [measure(lambda t=t: t.take_step().total.item(), budget=3) for t in (ours, plain)]
    case = f"{ours.batch_size} windows of 201 and their views, float32"
    yield Row("step of CoST's encoder", case, *timings, "torch.nn")


def causal_encoding(quick: bool) -> Row:
    x = walks(1, 2000 if quick else 14_400, 7)
    fitted = ProSAR(2, device="cpu").fit(x)
    windows = np.lib.stride_tricks.sliding_window_view(x[0], 201, axis=0).transpose(0, 2, 1)

    def window_by_window():
        parts = np.array_split(windows, len(windows) // 40)
        return np.concatenate([fitted.encode(part)[:, -1].copy() for part in parts])

    ours = measure(lambda: fitted.encode(x, causal=True)[0, 200:], budget=1)
    peer = measure(window_by_window)
    np.testing.assert_allclose(ours.answer, peer.answer, atol=1e-4)
    return Row("causal encoding", f"{x.shape[1]} steps x 7", ours, peer, "a window a step")


def run(quick: bool) -> Iterator[Row]:
    yield from view_shares("cpu", quick)
    yield from paper_step("cpu", quick)
    yield causal_encoding(quick)


if __name__ == "__main__":
    for row in view_shares("cpu", quick=False):
        print(row, flush=True)
