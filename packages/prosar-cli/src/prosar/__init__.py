"""The names that users of ProSAR need. Each is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

from prosar_cli import __version__ as __version__

__all__ = [
    "AnomalyDetector",
    "Assessment",
    "Classifier",
    "Clusterer",
    "Dataset",
    "Forecast",
    "Forecaster",
    "PreparedDataset",
    "ProSAR",
    "SemanticAugment",
    "anomaly_metrics",
    "data_kind",
    "export_onnx",
    "load",
    "make_demo",
    "read",
    "search",
    "top_intervals",
    "windows",
]

if TYPE_CHECKING:
    from prosar_augment import SemanticAugment
    from prosar_eval import (
        AnomalyDetector,
        Assessment,
        Classifier,
        Clusterer,
        Dataset,
        Forecast,
        Forecaster,
        PreparedDataset,
        anomaly_metrics,
        load,
        make_demo,
        read,
        search,
        top_intervals,
        windows,
    )
    from prosar_models import ProSAR, data_kind, export_onnx
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            # Eval comes first, as it alone needs no torch.
            for package in map(import_module, ("prosar_eval", "prosar_augment", "prosar_models")):
                if name in package.__all__:
                    return getattr(package, name)
        raise AttributeError(f"module 'prosar' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
