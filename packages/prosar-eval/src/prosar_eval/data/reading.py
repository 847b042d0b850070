"""`read`."""

from pathlib import Path
import numpy as np, pandas as pd
from prosar_eval.data.dataset import Dataset
from prosar_eval.data.options import parse_options
from prosar_eval.data.ts import read_ts

SUFFIXES = (".ts", ".csv")


def read(source, **options):
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str | Path):
        if Path(source).suffix == ".ts":
            return read_ts(Path(source), parse_options(options))
        source = pd.read_csv(source)
    if isinstance(source, pd.DataFrame):
        f = source.copy()
        times = freq = steps = None
        if isinstance(f.index, pd.DatetimeIndex):
            f = f.rename_axis("date").reset_index()
        if "date" in f:
            t = pd.DatetimeIndex(pd.to_datetime(f.pop("date")), freq="infer")
            times, freq = (t,), t.freqstr
        if "timestamp" in f:
            times, freq = (pd.Index(f.pop("timestamp")),), "1"
        if "is_anomaly" in f:
            steps = f.pop("is_anomaly").to_numpy(float)[None]
        return Dataset(
            np.ascontiguousarray(f.to_numpy(float))[None],
            tuple(map(str, f.columns)),
            step_labels=steps,
            times=times,
            frequency=freq,
        )
    x = np.asarray(source, dtype=float)
    return Dataset(x if x.ndim == 3 else x.reshape(1, len(x), -1))
