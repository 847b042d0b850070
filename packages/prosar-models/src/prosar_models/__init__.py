"""The ProSAR estimator, its encoders, losses and training loop."""

from prosar_models.config import Config
from prosar_models.devices import resolve_device
from prosar_models.distributed import is_main_process
from prosar_models.estimator import ProSAR
from prosar_models.export import export_onnx
from prosar_models.settings import ABLATIONS, PRESETS, check_settings
from prosar_models.state import Progress

__version__ = "0.1.0"
__all__ = [
    "ABLATIONS",
    "PRESETS",
    "Config",
    "ProSAR",
    "Progress",
    "check_settings",
    "export_onnx",
    "is_main_process",
    "resolve_device",
]
