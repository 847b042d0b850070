"""Every GPU check and timing. Run `python -m benchmarks.gpu` in a checkout; it needs no install.

ETTh1 is used if $PROSAR_DATA holds it, and generated data otherwise. With `--device cpu` it
rehearses all that does not need CUDA.
"""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

sys.path[:0] = map(str, Path(__file__).parents[1].glob("packages/*/src"))

import numpy as np
import pandas as pd
import torch

import prosar_eval as pe
from benchmarks import gpu_dtw, training
from benchmarks.harness import HEADER, Row, measure
from prosar_models import ProSAR, resolve_device


def never_waits(device, quick):
    for name in ("Handwriting", "ETTh1"):
        trainer = training.trainer_for(training.walks(*training.SHAPES[name]), device)
        for _ in range(4):
            trainer.take_step()
        torch.cuda.set_sync_debug_mode("error")
        try:
            timing = measure(trainer.take_step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        yield Row("queueing a step", name, timing, note="no host synchronisation")


def hourly_problem():
    if pe.locate("etth1"):
        return pe.forecasting_problem(pe.load("etth1"))
    hours = np.arange(14_400)[:, None]
    values = np.sin(hours * np.pi / 12 + np.arange(7)) + training.walks(1, 14_400, 7)[0] / 50
    frame = pd.DataFrame(values, pd.date_range("2016", periods=len(hours), freq="h"))
    return pe.forecasting_problem(pe.Source("generated", pe.read(frame.add_prefix("c"))))


def pretraining(device, quick):
    problem, errors = hourly_problem(), []
    for where in (device, "cpu"):
        model = ProSAR(2, device=where, covariates=problem.covariates).fit(problem.train)
        model.set_params(steps=10 if quick else None)
        timing = measure(lambda m=model: m.fit(problem.train, validation=problem.validation))
        results = pe.evaluate_forecasting(problem, model, methods=["probe"])
        errors.append(np.mean([r.value for r in results if r.metric == "mse"]))
        note = f"{model.steps_done_} steps, probe MSE {errors[-1]:.3f}"
        yield Row("default pretraining", f"{problem.name} on {where}", timing, note=note)
    np.testing.assert_allclose(*errors, rtol=0.1)


def portability(device, quick):
    x = pe.make_demo().train
    for first, second in ((device, "cpu"), ("cpu", device)):
        with tempfile.TemporaryDirectory() as folder:
            trained = ProSAR(10, device=first).fit(x, checkpoint=folder)
            moved = ProSAR.load(folder, device=second)
        np.testing.assert_allclose(moved.transform(x), trained.transform(x), atol=0.02)
        np.testing.assert_allclose(moved.distance(x, x), trained.distance(x, x), atol=0.1)
        timing = measure(lambda m=moved: m.set_params(steps=20).fit(x, resume=True), budget=0)
        yield Row("opening and resuming", f"{first} to {second}", timing, note="same embeddings")


def forecasting(device, quick):
    """Only fine-tuning uses the device, so that is what is compared."""
    count, errors = 40 if quick else 1000, []
    hours = np.arange(424)[:, None]
    values = 20 + np.sin(hours * np.pi / 12) + training.walks(count, 424, 1) / 10
    for where in (device, "cpu"):
        forecaster = pe.Forecaster(ProSAR(device=where), adapt=True)
        timing = measure(lambda f=forecaster: f.fit(values[:, :400]).predict(), budget=0)
        errors.append(np.abs(timing.answer.values - values[:, 400:]).mean())
        note = f"MAE {errors[-1]:.3f}"
        yield Row("forecast with fine-tuning", f"{count} series on {where}", timing, note=note)
    np.testing.assert_allclose(*errors, rtol=0.03)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--quick", action="store_true", help="small cases only")
    arguments = parser.parse_args()
    try:
        resolve_device(arguments.device)
    except ValueError as error:
        parser.error(str(error))
    checks = [training.view_shares, training.paper_step, pretraining, portability, forecasting]
    if arguments.device == "cuda":
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
        checks[:0] = [lambda _, quick: gpu_dtw.run(quick), never_waits]
    print(HEADER)
    failures = 0
    for check in checks:
        try:
            for row in check(arguments.device, arguments.quick):
                print(row, flush=True)
        except Exception:  # time on a GPU is scarce, so the other checks still run
            traceback.print_exc()
            failures += 1
    sys.exit(f"{failures} checks failed" if failures else 0)


if __name__ == "__main__":
    main()
