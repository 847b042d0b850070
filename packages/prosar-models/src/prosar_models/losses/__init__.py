"""Weighted loss modules over one `Batch`: the paper's three, and ours."""

from prosar_models.losses.base import Loss, Losses, LossFunction
from prosar_models.losses.batch import Anchors, Batch
from prosar_models.losses.paper import InstanceLoss, IntraLoss, PrototypeLoss
from prosar_models.losses.prediction import PredictionLoss
from prosar_models.losses.simclr import NTXentLoss
from prosar_models.losses.steps import RestorationLoss, StepLoss

__all__ = [
    "Anchors",
    "Batch",
    "InstanceLoss",
    "IntraLoss",
    "Loss",
    "LossFunction",
    "Losses",
    "NTXentLoss",
    "PredictionLoss",
    "PrototypeLoss",
    "RestorationLoss",
    "StepLoss",
]
