"""The settings, the presets, and the one rule from the data's shape to a model."""

from prosar_models.config.presets import ABLATIONS, PRESETS, check_settings
from prosar_models.config.resolve import ResolvedConfig, data_kind, resolve
from prosar_models.config.schema import Config

__all__ = [
    "ABLATIONS",
    "PRESETS",
    "Config",
    "ResolvedConfig",
    "check_settings",
    "data_kind",
    "resolve",
]
