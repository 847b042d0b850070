"""Readers, downstream tasks and benchmark protocols for time-series encoders."""

from prosar_eval.data import (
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
from prosar_eval.protocols.classification import evaluate_classification, nearest_neighbour_baseline
from prosar_eval.protocols.forecasting import evaluate_forecasting, forecasting_baselines
from prosar_eval.protocols.paper import published
from prosar_eval.protocols.preparation import PreparedDataset, Pretraining
from prosar_eval.protocols.problem import ForecastingProblem, forecasting_problem
from prosar_eval.protocols.results import Result
from prosar_eval.protocols.summary import average_ranks, by_seed
from prosar_eval.tasks.anomalies import AnomalyDetector, Assessment
from prosar_eval.tasks.anomaly_report import Interval, anomaly_metrics, top_intervals
from prosar_eval.tasks.classification.classifier import Classifier
from prosar_eval.tasks.clustering import Clusterer
from prosar_eval.tasks.encoders import Encoder, StepEmbeddings, encoder_channels, encoder_input
from prosar_eval.tasks.forecasting.forecast import Forecast
from prosar_eval.tasks.forecasting.forecaster import Forecaster, before_backtest
from prosar_eval.tasks.forecasting.scoring import Errors
from prosar_eval.tasks.similarity import Hit, search
from prosar_eval.tasks.windowing import Windows, cut_windows, window_starts, windows

__version__ = "0.2.0"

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
