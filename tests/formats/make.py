"""Store a sample of every format, with its answers, as the installed release writes them.

Run it once for a release that changes a format: `python tests/formats/make.py NAME.tar.xz`.
Samples that are already here stand for users' files, and are never made again.
"""

import contextlib
import json
import shutil
import sys
import tarfile
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from prosar_cli.app import main
from prosar_eval import AnomalyDetector, Classifier, Clusterer, Forecaster, read
from prosar_models import ProSAR

SMALL = {
    "encoder.width": 8,
    "encoder.features": 16,
    "loss.projection": 8,
    "patterns.features": 48,
    "patterns.matches": 16,
    "prototypes.latent": 2,
    "prototypes.time": 2,
}
rng = np.random.default_rng(0)


def plant(start, rows):
    hours = np.arange(start, start + rows)
    angle = 2 * np.pi * hours / 24
    return pd.DataFrame(
        {
            "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, unit="h"),
            "flow": 100 + 10 * np.sin(angle) + rng.normal(size=rows),
            "heat": 20 + 2 * np.cos(angle) + 0.2 * rng.normal(size=rows),
        }
    )


def gestures(prefix, count):
    ramp = np.linspace(-1, 1, 16)
    return pd.concat(
        pd.DataFrame(
            {
                "id": f"{prefix}{number:02}",
                "time": np.arange(len(ramp)),
                "x": (-1) ** number * ramp + 0.4 * rng.normal(size=len(ramp)),
                "label": ("up", "down")[number % 2],
            }
        )
        for number in range(count)
    )


def shop(name, level):
    days = pd.date_range("2024-01-01", periods=97, freq="D", tz="Europe/Berlin")
    price = rng.choice([4.0, 5.0], len(days))
    offer = rng.choice(["plain", "coupon"], len(days))
    sales = level + 5 * (days.dayofweek == 5) - 3 * price + 6 * (offer == "coupon")
    sales = sales + rng.normal(size=len(days))
    sales[-7:] = np.nan
    return pd.DataFrame({"id": name, "date": days, "sales": sales, "price": price, "offer": offer})


def write_data():
    today = plant(300, 150)
    today.loc[90:95, "flow"] += 25
    tables = {
        "plant": plant(0, 300),
        "today": today,
        "gestures": gestures("known", 16),
        "new": gestures("new", 6),
        "shops": pd.concat([shop("north", 40), shop("south", 90)]),
    }
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False, float_format="%.2f")


def prosar(line, *, small=False):
    settings = [f"--set={key}={value}" for key, value in SMALL.items()]
    try:
        main(line.split() + (settings if small else []))
    except SystemExit as end:
        if end.code:
            raise


def make_runs():
    # After one step most of the optimiser's state is still zero, which keeps the archive small.
    prosar("pretrain plant.csv --steps 1", small=True)
    prosar("forecast runs/plant plant.csv --horizon 12 --out answers/forecast.csv")
    prosar("anomalies runs/plant today.csv --out answers/anomalies.csv")
    prosar("cluster runs/plant plant.csv --window 24 --clusters 2 --out answers/cluster.csv")
    prosar("motifs runs/plant plant.csv --out answers/motifs.csv")
    prosar("embed runs/plant today.csv --out answers/embed.npy")
    prosar("pretrain gestures.csv --holdout test --steps 12", small=True)
    prosar("eval gestures.csv --run runs/gestures --json answers/eval.json")
    prosar("classify runs/gestures new.csv --out answers/classify.csv")
    prosar("sweep gestures.csv --vary loss.intra=0.1,0.5 --methods probe --steps 1", small=True)
    for swept in Path("runs").glob("gestures-*"):
        shutil.rmtree(swept)


def freeze_checkpoint(model, name, data):
    np.savez(
        f"answers/{name}.npz",
        vectors=model.transform(data),
        untrained=model.untrained().transform(data),
        steps=model.encode(data, causal=True)[:, -8:],
        prototypes=model.prototypes_,
    )


def freeze_forecaster(forecaster, name):
    forecaster.save(f"tasks/{name}.npz")
    forecast, scores = forecaster.predict(), forecaster.scores_
    answers = {
        "options": {k: v for k, v in forecaster.get_params(deep=False).items() if k != "model"},
        "targets": forecaster.targets_,
        "known": forecaster.known_,
        "backtest": {method: asdict(errors) for method, errors in forecaster.backtest_.items()},
        "backtest_rows": forecaster.backtest_rows_,
        "mean": forecast.mean.tolist(),
        "naive": forecast.naive.tolist(),
    }
    Path(f"answers/{name}.json").write_text(json.dumps(answers) + "\n")
    forecast.to_frame().to_csv(f"answers/{name}-forecast.csv", index=False)
    scores.by_series().to_csv(f"answers/{name}-by-series.csv", index=False)
    scores.by_target().to_csv(f"answers/{name}-by-target.csv")
    scores.worst().to_csv(f"answers/{name}-worst.csv")


def make_tasks():
    stream, collection = (ProSAR.load(f"runs/{name}") for name in ("plant", "gestures"))
    freeze_checkpoint(stream, "stream", read("today.csv"))
    freeze_checkpoint(collection, "collection", read("new.csv"))

    classifier = Classifier(collection).fit("gestures.csv")
    classifier.save("tasks/classifier.npz")
    probabilities, unfamiliar = classifier.assess("new.csv")
    np.savez("answers/classifier.npz", probabilities=probabilities, unfamiliar=unfamiliar)

    clusterer = Clusterer(collection, 2).fit("gestures.csv")
    clusterer.save("tasks/clusterer.npz")
    np.savez(
        "answers/clusterer.npz",
        labels=clusterer.labels_,
        exemplars=clusterer.exemplars_,
        silhouette=clusterer.silhouette_,
        predicted=clusterer.predict("new.csv"),
    )

    detector = AnomalyDetector(stream, 0.02).fit("plant.csv")
    detector.save("tasks/detector.npz")
    found = detector.assess("today.csv")
    np.savez("answers/detector.npz", scores=found.scores, alarms=found.alarms)

    plain = Forecaster(horizon=12).fit("plant.csv")
    freeze_forecaster(plain, "forecaster-plain")
    shops = Forecaster(
        horizon=7,
        coverage=0.8,
        targets=["sales"],
        known=["price", "offer"],
        quantiles=[0.25, 0.75],
    ).fit(read("shops.csv", timezone="Europe/Berlin"))
    freeze_forecaster(shops, "forecaster-shops")
    np.save("answers/forecaster-today.npy", plain.predict("today.csv").values)


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "x:xz", preset=9) as archive,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        Path("answers").mkdir()
        write_data()
        make_runs()
        make_tasks()
        archive.add(".", filter=anonymous)
