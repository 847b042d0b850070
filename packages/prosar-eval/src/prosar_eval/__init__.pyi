from .data import (
    BENCHMARKS,
    FORECASTING,
    NINE,
    UCR,
    UEA,
    Benchmark,
    Dataset,
    DatasetUnavailable,
    Demo,
    MissingColumnError,
    ReadOptions,
    Source,
    calendar,
    fetch,
    load,
    locate,
    make_demo,
    read,
)
from .protocols.classification import evaluate_classification, nearest_neighbour_baseline
from .protocols.forecasting import evaluate_forecasting, forecasting_baselines
from .protocols.paper import published
from .protocols.preparation import PreparedDataset, Pretraining
from .protocols.problem import ForecastingProblem, forecasting_problem
from .protocols.results import Result
from .protocols.summary import average_ranks, by_seed
from .tasks.anomalies import AnomalyDetector, Assessment
from .tasks.anomaly_report import Interval, anomaly_metrics, top_intervals
from .tasks.classification.classifier import Classifier
from .tasks.clustering import Clusterer
from .tasks.encoders import Encoder, StepEmbeddings, encoder_channels, encoder_input
from .tasks.forecasting.forecast import Forecast
from .tasks.forecasting.forecaster import Forecaster, before_backtest
from .tasks.forecasting.scoring import Errors
from .tasks.similarity import Hit, search
from .tasks.windowing import Windows, cut_windows, window_starts, windows

__version__: str

__all__ = [
    "BENCHMARKS",
    "FORECASTING",
    "NINE",
    "UCR",
    "UEA",
    "AnomalyDetector",
    "Assessment",
    "Benchmark",
    "Classifier",
    "Clusterer",
    "Dataset",
    "DatasetUnavailable",
    "Demo",
    "Encoder",
    "Errors",
    "Forecast",
    "Forecaster",
    "ForecastingProblem",
    "Hit",
    "Interval",
    "MissingColumnError",
    "PreparedDataset",
    "Pretraining",
    "ReadOptions",
    "Result",
    "Source",
    "StepEmbeddings",
    "Windows",
    "anomaly_metrics",
    "average_ranks",
    "before_backtest",
    "by_seed",
    "calendar",
    "cut_windows",
    "encoder_channels",
    "encoder_input",
    "evaluate_classification",
    "evaluate_forecasting",
    "fetch",
    "forecasting_baselines",
    "forecasting_problem",
    "load",
    "locate",
    "make_demo",
    "nearest_neighbour_baseline",
    "published",
    "read",
    "search",
    "top_intervals",
    "window_starts",
    "windows",
]
