"""Train a small supervised network with no augmentation, with jitter, and with SemanticAugment.

Only prosar-augment takes part in training; prosar-eval just reads the datasets.
"""

import argparse

import numpy as np
import torch
from torch import nn

import prosar_eval
from prosar_augment import SemanticAugment, jitter

BATCH = 32


def network(channels, time, classes):
    stride = max(1, time // 32)
    layers = [
        nn.Conv1d(channels, 64, 2 * stride + 1, stride, stride),
        nn.BatchNorm1d(64),
        nn.ReLU(),
    ]
    for dilation in (1, 3):
        layers += [
            nn.Conv1d(64, 64, 5, padding="same", dilation=dilation),
            nn.BatchNorm1d(64),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, classes))


def jitter_half(x):
    """Jitter each series with the probability that SemanticAugment has by default."""
    return torch.where(torch.rand(len(x), 1, 1) < 0.5, jitter(x, 0.3), x)


def accuracy(augment, x, y, test_x, test_y, steps):
    model = network(x.shape[2], x.shape[1], int(y.max()) + 1)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(x), (BATCH,))
        batch = augment(x[rows])
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(batch.nan_to_num().mT), y[rows]).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        return (model.eval()(test_x.nan_to_num().mT).argmax(dim=1) == test_y).float().mean().item()


def compare(name, steps, seeds):
    source = prosar_eval.load(name)
    mean, spread = np.nanmean(source.train, (0, 1)), np.nanstd(source.train, (0, 1))
    classes = np.unique(source.train.labels)
    data = []
    for split in (source.train, source.test):
        data.append(torch.tensor((split.values - mean) / spread, dtype=torch.float32))
        data.append(torch.tensor(np.searchsorted(classes, split.labels)))
    scores = []
    for seed in range(seeds):
        semantic = SemanticAugment().fit(data[0], random_state=seed)
        for augment in (nn.Identity(), jitter_half, semantic):
            torch.manual_seed(seed)
            scores.append(accuracy(augment, *data, steps))
    return np.reshape(scores, (seeds, -1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=prosar_eval.NINE)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    def show(name, scores):
        print(
            f"| {name} | " + " | ".join(f"{s:.3f}" for s in scores.mean(axis=0)) + " |", flush=True
        )

    print("| dataset | nothing | jitter | SemanticAugment |\n|---|---|---|---|")
    results = []
    for name in arguments.datasets:
        results.append(compare(name, arguments.steps, arguments.seeds))
        show(name, results[-1])
    show("mean", np.mean(results, axis=0))


if __name__ == "__main__":
    main()
