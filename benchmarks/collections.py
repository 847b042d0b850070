"""What pretraining does for collections: few labels, fine-tuning, clusters, accuracy and speed.

    python -m benchmarks.collections [PART ...] [--seeds 3] [--datasets A,B]

Each finished job is kept in --results, so an interrupted run goes on, and the table is of all that
is there. The control is `untrained()`: all that `fit` does except its steps. PROSAR_DATA must hold
ucr/NAME/ and pools/NAME/, each with both splits. `speed` needs aeon. Times are of one thread.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, f1_score
from threadpoolctl import threadpool_limits

from prosar_eval import NINE, Classifier, Clusterer, Dataset, load
from prosar_eval.tasks.arrays import rank_in_class, subsample
from prosar_models import ProSAR

POOLS = ("HAR", "BonnEEG", "Bearings", "Crop")
# Settings were chosen on the training splits of every third of these, from the third on.
UCR = """ACSF1 Adiac ArrowHead Chinatown Computers CricketX CricketY CricketZ
DistalPhalanxOutlineAgeGroup DistalPhalanxOutlineCorrect DistalPhalanxTW ECG200 FaceAll FacesUCR
FiftyWords Fish GunPoint GunPointAgeSpan GunPointMaleVersusFemale GunPointOldVersusYoung
ItalyPowerDemand Lightning2 Lightning7 Meat MedicalImages MiddlePhalanxOutlineAgeGroup
MiddlePhalanxOutlineCorrect MiddlePhalanxTW MoteStrain OSULeaf OliveOil PhalangesOutlinesCorrect
PigAirwayPressure PigArtPressure PigCVP ProximalPhalanxOutlineAgeGroup ProximalPhalanxOutlineCorrect
ProximalPhalanxTW SmoothSubspace ToeSegmentation1 ToeSegmentation2 TwoLeadECG WordSynonyms Worms
WormsTwoClass""".split()  # noqa: SIM905
LABELS_A_CLASS, DRAWS, TESTED = 10, 3, 2000
Scores = dict[str, float]


@cache
def splits(name: str) -> tuple[Dataset, Dataset]:
    group = "pools" if name in POOLS else "ucr"
    source = load(name if name in NINE else Path(os.environ["PROSAR_DATA"], group, name))
    assert source.test is not None
    tested = subsample(len(source.test), TESTED if name in POOLS else len(source.test))
    return source.train, source.test.take(tested)


def macro_f1(model: ProSAR, name: str, *, few: bool = True) -> float:
    train, test = splits(name)
    codes, draws = pd.factorize(train.labels)[0], []
    for draw in range(DRAWS if few else 0):
        order = np.random.default_rng(draw).permutation(len(train))
        draws.append(train.take(order[rank_in_class(codes[order]) < LABELS_A_CLASS]))
    answers = [Classifier(model).fit(known).predict(test) for known in draws or [train]]
    return float(np.mean([f1_score(test.labels, labels, average="macro") for labels in answers]))


@cache
def pretrained(name: str, seed: int, view: str = "semantic") -> ProSAR:
    return ProSAR(random_state=seed, settings={"view.kind": view}).fit(splits(name)[0])


def few_labels(name: str, seed: int) -> Scores:
    model = pretrained(name, seed)
    return {"default": macro_f1(model, name), "control": macro_f1(model.untrained(), name)}


def jitter(name: str, seed: int) -> Scores:
    return {"jitter": macro_f1(pretrained(name, seed, "jitter"), name)}


def longer(name: str, seed: int) -> Scores:
    model = ProSAR(10 * pretrained(name, seed).steps_done_, seed).fit(splits(name)[0])
    return {"ten times the steps": macro_f1(model, name)}


def fine_tuning(name: str, seed: int) -> Scores:
    model, train = pretrained(name, seed), splits(name)[0]
    models = {
        "frozen": model,
        "fine-tuned": model.fine_tune(train),
        "from scratch": model.untrained().fine_tune(train),
    }
    return {key: macro_f1(each, name, few=False) for key, each in models.items()}


def accuracy(name: str, seed: int) -> Scores:
    train, test = splits(name)
    fitted = Classifier(ProSAR(random_state=seed)).fit(train)
    control = Classifier(fitted.model_.untrained()).fit(train)
    return {"default": fitted.score(test), "control": control.score(test)}


def clusters(name: str, seed: int) -> Scores:
    """The adjusted Rand index on both splits together."""
    x, y = (np.concatenate([getattr(s, key) for s in splits(name)]) for key in ("values", "labels"))
    model, count, found = ProSAR(random_state=seed).fit(x), len(set(y)), {}
    for key, each in (("", model), (", control", model.untrained())):
        found[f"Clusterer{key}"] = Clusterer(each, count).fit_predict(x)
        means = KMeans(count, n_init=10, random_state=0)
        found[f"k-means{key}"] = means.fit_predict(each.transform(x))
    found["Clusterer, no count"] = Clusterer(model).fit_predict(x)
    return {key: adjusted_rand_score(y, labels) for key, labels in found.items()}


def speed(name: str, seed: int) -> Scores:
    """The CPU seconds of fit and predict, once all code is compiled."""
    from aeon.classification.convolution_based import MultiRocketHydraClassifier

    train, test = splits(name)
    rivals = {
        "ProSAR": (lambda: Classifier(ProSAR(random_state=seed)), train.values, test.values),
        "MultiRocket-Hydra": (
            lambda: MultiRocketHydraClassifier(random_state=seed, n_jobs=1),
            *(split.values.mT.astype(float) for split in (train, test)),
        ),
    }
    few = rank_in_class(pd.factorize(train.labels)[0]).argsort(kind="stable")[:8]
    seconds = {}
    for key, (make, known, unknown) in rivals.items():
        if key not in _warm:
            make().fit(known[few], train.labels[few]).predict(known[few])
            _warm.add(key)
        start = time.process_time()
        make().fit(known, train.labels).predict(unknown)
        seconds[key] = time.process_time() - start
    return seconds


_warm: set[str] = set()
PARTS: dict[str, tuple[Callable[[str, int], Scores], str, tuple[str, ...] | list[str]]] = {
    "pools": (few_labels, "Macro-F1 from ten labels a class", POOLS),
    "jitter": (jitter, "Macro-F1 from ten labels a class", POOLS),
    "longer": (longer, "Macro-F1 from ten labels a class", POOLS),
    "fine-tuning": (fine_tuning, "Macro-F1 from all labels", POOLS),
    "accuracy": (accuracy, "Accuracy on the UCR sets", UCR),
    "nine": (accuracy, "Accuracy on the nine", NINE),
    "clusters": (clusters, "ARI on the UCR sets", UCR),
    "speed": (speed, "CPU seconds on the UCR sets, geometric mean", UCR),
}


def tables(jobs: list[dict]) -> str:
    """Means over the seeds, with their standard deviation; the pools are also shown one by one."""
    rows = pd.DataFrame(
        {"title": PARTS[job["part"]][1], **job, "method": method, "score": score}
        for job in jobs
        for method, score in job["scores"].items()
    )
    lines = []
    for title, group in rows.groupby("title", sort=False):
        names = [name for name in POOLS if name in set(group.dataset)]
        lines += ["", f"| {' | '.join([title, *names, 'mean', 'sets', 'seeds'])} |"]
        lines.append("|---" * (len(names) + 4) + "|")
        for method, own in group.groupby("method", sort=False):
            scores = own.pivot(index="seed", columns="dataset", values="score")
            scores = scores.dropna() if len(scores.dropna()) else scores  # whole seeds only
            mean = np.exp(np.log(scores).mean(axis=1)) if "CPU" in title else scores.mean(axis=1)
            cells = [
                f"{seeds.mean():.3f}" + f" ± {seeds.std():.3f}" * (len(seeds) > 1)
                for seeds in (*(scores.get(name, mean * np.nan) for name in names), mean)
            ]
            lines.append(f"| {' | '.join([method, *cells, *map(str, scores.shape[::-1])])} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.collections", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=3, help="0 only prints what is kept")
    parser.add_argument("--datasets", type=lambda text: text.split(","))
    parser.add_argument("--results", type=Path, default=Path("runs/collections.jsonl"))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part named {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    threadpool_limits(1)
    path = arguments.results
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    jobs = [json.loads(line) for line in path.read_text().splitlines()]
    done = {(job["part"], job["dataset"], job["seed"]) for job in jobs}
    for seed in range(arguments.seeds):
        for part in arguments.parts or PARTS:
            measure, _, names = PARTS[part]
            for name in names:
                if (part, name, seed) not in done and name in (arguments.datasets or names):
                    scores = {key: round(value, 4) for key, value in measure(name, seed).items()}
                    jobs.append({"part": part, "dataset": name, "seed": seed, "scores": scores})
                    with path.open("a") as file:
                        print(json.dumps(jobs[-1]), file=file)
    print(tables(jobs) if jobs else "No results yet")


if __name__ == "__main__":
    main()
