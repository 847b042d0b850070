"""Prototype-guided augmentation of time series for PyTorch."""

from prosar_augment.config import ViewConfig
from prosar_augment.kmeans import SAMPLE_SIZE, find_prototypes, prototype_shape
from prosar_augment.module import SemanticAugment
from prosar_augment.plain import cutout, jitter, random_policy
from prosar_augment.spectral import compensate_phase
from prosar_augment.view import Stages, make_view, unguided

__version__ = "0.3.0"
__all__ = [
    "SAMPLE_SIZE",
    "SemanticAugment",
    "Stages",
    "ViewConfig",
    "compensate_phase",
    "cutout",
    "find_prototypes",
    "jitter",
    "make_view",
    "prototype_shape",
    "random_policy",
    "unguided",
]
