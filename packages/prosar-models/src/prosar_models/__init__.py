"""The ProSAR estimator, and the parts that its method is made of."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prosar_models.config import ABLATIONS, PRESETS, Config, check_settings, data_kind
    from prosar_models.devices import resolve_device
    from prosar_models.distributed import is_main_process
    from prosar_models.encoders import CompactEncoder, CoSTEncoder, Encoder, TS2VecEncoder
    from prosar_models.estimator import ProSAR
    from prosar_models.export import export_onnx
    from prosar_models.losses import (
        Batch,
        InstanceLoss,
        IntraLoss,
        Loss,
        NTXentLoss,
        PredictionLoss,
        PrototypeLoss,
        RestorationLoss,
        StepLoss,
    )
    from prosar_models.method import Method, Outcome
    from prosar_models.state import Progress
    from prosar_models.views import SemanticView

__version__ = "0.3.0"
__all__ = [
    "ABLATIONS",
    "PRESETS",
    "Batch",
    "CoSTEncoder",
    "CompactEncoder",
    "Config",
    "Encoder",
    "InstanceLoss",
    "IntraLoss",
    "Loss",
    "Method",
    "NTXentLoss",
    "Outcome",
    "PredictionLoss",
    "ProSAR",
    "Progress",
    "PrototypeLoss",
    "RestorationLoss",
    "SemanticView",
    "StepLoss",
    "TS2VecEncoder",
    "check_settings",
    "data_kind",
    "export_onnx",
    "is_main_process",
    "resolve_device",
]

# Names are imported at their first use, so that a subpackage loads without the estimator and
# scikit-learn. The modules that hold them are searched from the lightest.
_MODULES = (
    "devices",
    "distributed",
    "encoders",
    "views",
    "losses",
    "method",
    "config",
    "state",
    "estimator",
    "export",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        for module in _MODULES:
            members = vars(import_module(f"{__name__}.{module}"))
            if name in members:
                globals()[name] = members[name]
                return members[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
