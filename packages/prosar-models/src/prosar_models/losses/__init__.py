"""Weighted loss modules over one `Batch`: the paper's three, and ours."""

from prosar_models.losses.base import Loss, Losses, LossFunction
from prosar_models.losses.batch import Anchors, Batch
from prosar_models.losses.paper import InstanceLoss, IntraLoss, PrototypeLoss
from prosar_models.losses.prediction import PredictionLoss
from prosar_models.losses.quantiles import QuantileLoss
from prosar_models.losses.steps import RestorationLoss, StepLoss

__all__ = [
    "Anchors",
    "Batch",
    "InstanceLoss",
    "IntraLoss",
    "Loss",
    "LossFunction",
    "Losses",
    "PredictionLoss",
    "PrototypeLoss",
    "QuantileLoss",
    "RestorationLoss",
    "StepLoss",
]
