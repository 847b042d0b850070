"""Results in plain words: how good, against the baseline and the control, and beyond noise?"""

from collections.abc import Sequence
from math import isfinite
from statistics import fmean

from prosar_eval import Result
from prosar_eval.protocols import summary
from prosar_eval.protocols.results import BASELINES


def verdict(results: Sequence[Result], tested: int | None = None) -> dict[str, str]:
    """Questions and their answers for one dataset, of which `tested` series were classified."""
    dataset = results[0].dataset
    methods = summary.methods_in_order(row.method for row in results)
    metric = summary.metrics_in_order(row.metric for row in results)[0]
    with_mase = {row.method for row in results if row.metric == "mase" and isfinite(row.value)}
    if with_mase == set(methods):
        metric = "mase"  # which weighs each series alike, whatever its size
    scores = {method: summary.by_seed(results, method, metric)[dataset] for method in methods}
    means = {method: fmean(seeds.values()) for method, seeds in scores.items()}
    method, control = (
        ("prosar", "untrained") if "prosar" in scores else ("probe", "untrained-probe")
    )
    if method not in scores:
        return {}

    def against(other: str | None, method: str = method) -> str:
        if other is None or other not in scores or method not in scores:
            return "Not measured."
        gain, margin = summary.compare(scores[method], scores[other], metric, tested=tested)
        figures = f"{method} scores {means[method]:.3f} and {other} {means[other]:.3f}"
        if round(means[method], summary.DIGITS) == round(means[other], summary.DIGITS):
            return f"No difference: {figures}."
        if margin is None:
            lead = "It seems so" if gain > 0 else "It seems not"
            return f"{lead}: {figures}. One seed cannot tell that from noise; try --seeds 3."
        if margin == 0:
            lead = "On these rows, yes" if gain > 0 else "On these rows, no"
            return f"{lead}: {figures}. Neither depends on the seed."
        if abs(gain) <= margin:
            return f"No clear difference: {figures}, which is within the noise of ±{margin:.3f}."
        lead = "Yes" if gain > 0 else "No, worse"
        return f"{lead}: {figures}, a difference beyond the noise of ±{margin:.3f}."

    if metric == "accuracy":
        series = "the held-out series" if tested is None else f"{tested:,} held-out series"
        quality = f"It labels {means[method]:.1%} of {series} correctly."
    elif metric == "mase":
        quality = (
            f"Its scaled error (MASE) on held-out rows is {means[method]:.3f}, "
            "where 1 is the error that repeating the last season made on earlier rows."
        )
    else:
        quality = (
            f"Its mean squared error on held-out rows is {means[method]:.3f}, "
            "in units of each channel's variance. Lower is better."
        )
    baselines = [name for name in scores if name in BASELINES]
    best = min(baselines, key=lambda name: summary.as_loss(means[name], metric), default=None)
    answers = {
        "How good is it?": quality,
        "Is it better than the best simple baseline?": against(best),
    }
    if metric == "accuracy" or method == "probe":
        return answers | {"Did pretraining help?": against(control)}
    probes = against("untrained-probe", "probe")
    return answers | {
        "Does the forecasting network's training help?": against(control),
        "Did pretraining help?": f"Forecasts do not use it, but the encoder's probe does. {probes}",
    }
