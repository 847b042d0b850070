"""The ProSAR estimator, and the parts that its method is made of."""

from prosar_models.config import ABLATIONS, PRESETS, Config, check_settings, data_kind
from prosar_models.encoders import CompactEncoder, CoSTEncoder, Encoder, TS2VecEncoder
from prosar_models.estimator import ProSAR
from prosar_models.io.export import export_onnx
from prosar_models.losses import (
    Batch,
    InstanceLoss,
    IntraLoss,
    Loss,
    PredictionLoss,
    PrototypeLoss,
    RestorationLoss,
    StepLoss,
)
from prosar_models.method import Method, Outcome
from prosar_models.training.devices import resolve_device
from prosar_models.training.distributed import is_main_process
from prosar_models.training.state import Progress
from prosar_models.views import SemanticView

__version__ = "0.2.0"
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
