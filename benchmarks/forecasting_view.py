"""Does the paper's view help the forecaster's fine-tuning? python -m benchmarks.forecasting_view

Half of the series are replaced by their views as the network's input, and the truth stays as it
is. Only validation rows are scored.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from benchmarks.forecasting import PANELS, score_panel
from prosar_augment import SemanticAugment
from prosar_models.forecasting import training


def with_views(history, stop):
    """`history` with a view in place of half of the series' rows before `stop`."""
    values = history.values.copy()
    spans = [
        values[0, first : first + rows]
        for first, rows in zip(history.starts[:-1], stop, strict=True)
    ]
    scales = [(np.nanmean(span), np.nanstd(span) or 1) for span in spans]
    series = [
        torch.tensor((span - mean) / spread)[:, None].float()
        for span, (mean, spread) in zip(spans, scales, strict=True)
    ]
    views = SemanticAugment().fit(series)(series, generator=torch.Generator().manual_seed(0))
    for span, view, (mean, spread) in zip(spans, views, scales, strict=True):
        span[:] = view[: len(span), 0].numpy() * spread + mean
    return replace(history, values=values)


def fine_tune_on_views(weights, history, stop, *rest, plain=training.fine_tune):
    views, describe = with_views(history, stop), training.describe
    with patch.object(training, "describe", lambda _, queries: describe(views, queries)):
        return plain(weights, history, stop, *rest)


def main():
    rows = {}
    for name in PANELS:
        rows[name] = {"plain": score_panel(name, "prosar", "validation")["mase"]}
        with patch.object(training, "fine_tune", fine_tune_on_views):
            rows[name]["views"] = score_panel(name, "prosar", "validation")["mase"]
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
