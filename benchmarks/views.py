"""Where does the paper's view pay? python -m benchmarks.views [DATASET...]

The view's premise is that a few segments carry a series' meaning and the rest is noise. Here a
small encoder is pretrained with each view, and a linear probe scores its vectors alone. Views
differ in nothing else. Each score is kept as it arrives, so a stopped run can go on.
"""

import argparse
import itertools
import json
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F

import prosar_eval
from prosar_augment import ViewConfig
from prosar_models import ProSAR, SemanticView

STEPS = 100
ENCODER_ALONE = {"patterns.features": 0, "encoder.width": 16, "encoder.pooling": "max"}
VIEWS = ("untrained", "jitter", "cutout", "random", "semantic")
# On generated data only: two attempts at a better view, and the planted events as segments.
VARIANTS = ("semantic+", "recurring", "true")
GENERATED = [f"{share}x{strength}" for share in (0.1, 0.3) for strength in (0.25, 0.5, 1)]
REAL = ["ToeSegmentation1", "ToeSegmentation2", "GunPoint", "Lightning7"]
TIME = 192
CLASSES = 4
TRAINING_SERIES = 256
LABELLED_SERIES = 40
TEST_SERIES = 512


@dataclass(frozen=True)
class Collection:
    """Series to pretrain on, of which the first have `labels`. `events` marks the true segments."""

    train: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray
    events: np.ndarray | None = None


def generated(share: float, strength: float, seed: int) -> Collection:
    """Each series holds one event that fills `share` of it, anywhere, and whose shape is its class.

    The rest is smooth noise, whose spread is `strength` times the event's and whose time scale and
    size differ between series: they identify a series, and say nothing of its class.
    """
    rng = np.random.default_rng(seed)
    count, length = TRAINING_SERIES + TEST_SERIES, round(share * TIME)
    phase = np.linspace(0, np.pi, length)
    shapes = rng.normal(size=(CLASSES, 5)) @ np.sin(np.arange(1, 6)[:, None] * phase)
    shapes /= np.sqrt(np.mean(shapes**2, axis=1, keepdims=True))
    labels = np.arange(count) % CLASSES
    x, events = np.empty((count, TIME)), np.zeros((count, TIME), dtype=bool)
    for row, label in enumerate(labels):
        noise = gaussian_filter1d(rng.normal(size=TIME), length / 12 * rng.uniform(0.5, 2))
        x[row] = strength * rng.uniform(0.5, 1.5) * noise / noise.std()
        start = rng.integers(TIME - length + 1)
        events[row, start : start + length] = True
        x[row, events[row]] = rng.uniform(0.7, 1.3) * shapes[label]
    x = (x + rng.normal(0, 0.2, x.shape))[..., None]
    return Collection(
        train=x[:TRAINING_SERIES],
        labels=labels[:LABELLED_SERIES],
        test=x[TRAINING_SERIES:],
        test_labels=labels[TRAINING_SERIES:],
        events=events[:TRAINING_SERIES],
    )


@cache
def collection(name: str, seed: int) -> Collection:
    """A set in $PROSAR_DATA/ucr, or a generated one, named by share and strength: "0.1x0.5"."""
    if name[0].isdigit():
        return generated(*map(float, name.split("x")), seed)
    source = prosar_eval.load(Path(os.environ["PROSAR_DATA"], "ucr", name))
    train, test = source.train, source.test
    return Collection(train.values, train.labels, test.values, test.labels)


class RandomSegments(SemanticView):
    """The same view, with each series' segments rotated to a random place."""

    def forward(self, x, prototypes, segments, generator):
        time = x.shape[1]
        steps = (torch.arange(time) + torch.randint(time, (len(x), 1), generator=generator)) % time
        moved = replace(segments, mask=segments.mask.gather(1, steps))
        return super().forward(x, prototypes, moved, generator)


class GivenSegments(SemanticView):
    """The same view, with `masks` (series, time) as the segments of the training series."""

    def __init__(self, config: ViewConfig, train: np.ndarray, masks: np.ndarray) -> None:
        super().__init__(config)
        self.shapes, self.masks = _shapes(torch.tensor(train[..., 0]).float()), torch.tensor(masks)

    def forward(self, x, prototypes, segments, generator):
        mask = self.masks[(x[..., 0] @ self.shapes.T).argmax(dim=1)]
        given = replace(segments, mask=mask, extent=mask.sum(dim=1), shift=0 * segments.shift)
        return super().forward(x, prototypes, given, generator)


def _shapes(windows: torch.Tensor) -> torch.Tensor:
    return F.normalize(windows - windows.mean(dim=-1, keepdim=True), dim=-1)


def recurring_windows(train: np.ndarray) -> np.ndarray:
    """Mark the window of each series that has the most unusually close matches in other series.

    This is a matrix profile across series, standardised for each length of window.
    """
    x = torch.tensor(train[..., 0]).float()
    steps, scores, masks = torch.arange(x.shape[1]), [], []
    for length in (len(steps) // parts for parts in (12, 8, 6, 4, 3)):
        stride = max(1, length // 16)
        windows = _shapes(F.adaptive_avg_pool1d(x.unfold(1, length, stride), 16))
        matches = torch.stack([(windows @ other.T).amax(dim=2) for other in windows[:64]], dim=2)
        closest = matches.topk(9, dim=2).values[..., 1:]  # the first may be the window itself
        distance = (1 - closest).clamp(min=1e-6).log().mean(dim=2)
        below_usual = distance.median() - distance
        score, place = (below_usual / below_usual.abs().median()).max(dim=1)
        start = stride * place[:, None]
        scores.append(score)
        masks.append((steps >= start) & (steps < start + length))
    return torch.stack(masks)[torch.stack(scores).argmax(dim=0), torch.arange(len(x))].numpy()


def view_named(name: str, data: Collection) -> SemanticView:
    """A name that ends in "+" blanks nine tenths of the background, and not three."""
    config = ViewConfig(mask_ratio=0.9) if name.endswith("+") else ViewConfig()
    match name.removesuffix("+"):
        case "semantic" | "untrained":
            return SemanticView(config)
        case "random":
            return RandomSegments(config)
        case "true":
            return GivenSegments(config, data.train, data.events)
        case "recurring":
            return GivenSegments(config, data.train, recurring_windows(data.train))
        case kind:
            return SemanticView(replace(config, kind=kind))


def score(dataset: str, view: str, seed: int) -> dict[str, float]:
    data = collection(dataset, seed)
    model = ProSAR(
        steps=0 if view == "untrained" else STEPS,
        random_state=seed,
        device="cpu",
        settings=ENCODER_ALONE,
        augment=view_named(view, data),
    ).fit(data.train)
    probe = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-1, 3, 9)))
    probe.fit(model.transform(data.train[: len(data.labels)]), data.labels)
    scores = {"accuracy": probe.score(model.transform(data.test), data.test_labels)}
    if data.events is not None:
        found = model.segment(data.train).mask
        scores["iou"] = float((found & data.events).sum() / (found | data.events).sum())
    return scores


def report(rows: list[dict]) -> None:
    table = pd.DataFrame(rows)
    accuracy = table.pivot_table("accuracy", ["dataset", "seed"], "view", sort=False)
    means = accuracy.groupby("dataset", sort=False).mean()
    if "iou" in table:
        means["segments' IoU"] = table[table.view == "semantic"].groupby("dataset").iou.mean()
    print("Accuracy", means.round(3).to_string(), sep="\n")
    gains = accuracy.drop(columns="semantic").rsub(accuracy.semantic, axis=0)
    gains = gains.groupby("dataset", sort=False)
    print("\nWhat the semantic view gains over each", gains.mean().round(3).to_string(), sep="\n")
    print("\nIts standard error over seeds", gains.sem().round(3).to_string(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=GENERATED + REAL)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--scores", type=Path, default=Path("runs/views.jsonl"))
    arguments = parser.parse_args()

    arguments.scores.parent.mkdir(parents=True, exist_ok=True)
    arguments.scores.touch()
    kept = map(json.loads, arguments.scores.read_text().splitlines())
    rows = {(row["seed"], row["dataset"], row["view"]): row for row in kept}
    wanted = []
    for job in itertools.product(range(arguments.seeds), arguments.datasets, VIEWS + VARIANTS):
        seed, dataset, view = job
        if view in VARIANTS and collection(dataset, seed).events is None:
            continue
        if job not in rows:
            rows[job] = {
                "seed": seed,
                "dataset": dataset,
                "view": view,
                **score(dataset, view, seed),
            }
            with arguments.scores.open("a") as file:
                print(json.dumps(rows[job]), file=file)
        wanted.append(rows[job])
    report(wanted)


if __name__ == "__main__":
    main()
