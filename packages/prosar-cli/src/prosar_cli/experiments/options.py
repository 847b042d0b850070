"""The options that eval, ablate, sweep and reproduce share. Nothing heavy is imported here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from prosar_cli.options import Target

MAX_SEEDS = 1000

DataOrSuite = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A dataset's name, a file or a folder; or uea, forecast or nine for many.",
    ),
]
Tune = Annotated[
    int,
    Option(
        min=0,
        max=1000,
        metavar="N",
        help="Try N settings from the paper's ranges on validation data, and test the best.",
    ),
]
SplitName = Literal["test", "validation"]
Split = Annotated[SplitName, Option(help="What to score on. Choose settings by validation.")]


@dataclass(frozen=True)
class Selection:
    """Which data to evaluate on."""

    datasets: Annotated[
        str | None,
        Option(metavar="A,B", help="With uea or forecast: only these; 'nine' is the nine."),
    ] = None
    univariate: Annotated[
        bool | None,
        Option(
            "--univariate/--multivariate",
            help="Forecast the target column alone, or every column; 'forecast' runs both.",
        ),
    ] = None
    target: Target = None


@dataclass(frozen=True)
class Recordings:
    """How to make a classification problem of labelled recordings."""

    window: Annotated[
        int | None,
        Option(min=2, metavar="STEPS", help="Classify labelled recordings in windows this long."),
    ] = None
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Hold out whole subjects, named in this column.")
    ] = None


@dataclass(frozen=True)
class JobOptions:
    """What to compute for each dataset, where to compute it, and where to keep it."""

    seeds: Annotated[
        int, Option(min=1, max=MAX_SEEDS, metavar="N", help="How many seeds, from --seed up.")
    ] = 1
    methods: Annotated[
        str | None, Option(metavar="A,B", help="Only these methods, such as probe,linear.")
    ] = None
    labels_per_class: Annotated[
        int | None, Option(min=1, metavar="N", help="Classify from only N labels a class.")
    ] = None
    horizon: Annotated[
        list[int] | None,
        Option(min=1, metavar="STEPS", help="Forecast this far; repeat it for more horizons."),
    ] = None
    jobs: Annotated[
        int, Option(min=1, max=1024, metavar="N", help="Do N jobs at a time on this machine.")
    ] = 1
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Do the jobs on this Dask scheduler's workers.")
    ] = None
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do only the I-th of N shares of the jobs.")
    ] = None
    results: Annotated[
        Path, Option(metavar="FOLDER", help="Where each job's result file is kept.")
    ] = Path("runs/results")
    fresh: Annotated[
        bool, Option("--fresh", help="Pretrain and score again, whatever is stored.")
    ] = False
    json: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the results as a list of rows.")
    ] = None

    def __post_init__(self) -> None:
        if self.jobs > 1 and self.scheduler is not None:
            raise ValueError("--jobs is for this machine and --scheduler for a cluster; give one")

    @property
    def in_this_process(self) -> bool:
        return self.jobs == 1 and self.scheduler is None
