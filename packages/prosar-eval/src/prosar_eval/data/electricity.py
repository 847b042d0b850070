"""The Electricity benchmark, prepared from UCI's ElectricityLoadDiagrams20112014."""

from pathlib import Path

import pandas as pd

RAW_NAME = "LD2011_2014.txt"
ZIP_NAMES = ("electricityloaddiagrams20112014.zip", f"{RAW_NAME}.zip")
_FIRST_DAY = pd.Timestamp("2012-01-01")
# The benchmark keeps the clients with a reading by this hour, on 7 January 2012.
_LAST_STARTING_HOUR = 8920
_CHUNK_ROWS = 10_000


def prepare_electricity(raw: Path, target: Path) -> None:
    """Sum the quarter hours by hour, and keep 2012 onwards without the clients that start later.

    An hour is closed on the right: 01:00 holds the readings stamped 01:15 to 02:00.
    """
    with pd.read_csv(
        raw, sep=";", decimal=",", index_col=0, parse_dates=True, chunksize=_CHUNK_ROWS
    ) as chunks:
        sums = [chunk.resample("h", closed="right").sum() for chunk in chunks]
    hourly = pd.concat(sums).groupby(level=0).sum()  # an hour may straddle two chunks
    active = hourly.iloc[: _LAST_STARTING_HOUR + 1].ne(0).any()
    hourly.loc[_FIRST_DAY:, active].to_csv(target, index_label="date", float_format="%.10g")
