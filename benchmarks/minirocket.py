"""MiniRocket on the nine from five labels a class, as a result file for `prosar tables`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from prosar_eval import NINE, Result, load
from prosar_eval.protocols.classification import Trial

LABELS_PER_CLASS = 5
SEEDS = 3
MIN_STEPS = 9  # the length of its kernels


def results(name: str) -> list[Result]:
    source = load(name)
    trial = Trial(source, "test", LABELS_PER_CLASS)
    ((taught, _),) = trial.rounds
    splits = source.train.values, source.test.values
    mean, spread = np.nanmean(splits[0], (0, 1)), np.nanstd(splits[0], (0, 1))
    steps = max(MIN_STEPS, *(x.shape[1] for x in splits))
    train, test = (
        np.pad(np.nan_to_num((x - mean) / spread), [(0, 0), (0, steps - x.shape[1]), (0, 0)]).mT
        for x in splits
    )
    rows = []
    for seed in range(SEEDS):
        # Like our encoder, it sees the whole training split without its labels.
        kernels = MiniRocket(random_state=seed).fit(train)
        ridge = make_pipeline(
            StandardScaler(with_mean=False), RidgeClassifierCV(np.logspace(-3, 3, 10))
        )
        ridge.fit(kernels.transform(train[taught]), trial.classes[trial.codes[taught]])
        accuracy = ridge.score(kernels.transform(test), trial.truth)
        rows.append(Result(name, None, "minirocket", seed, None, "accuracy", accuracy))
    return rows


if __name__ == "__main__":
    rows = [asdict(row) for name in NINE for row in results(name)]
    content = {"format": 1, "labels_per_class": LABELS_PER_CLASS, "rows": rows}
    Path(sys.argv[1]).write_text(json.dumps(content))
