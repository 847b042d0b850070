"""Networks from (series, time, channels) to one vector a token."""

from dataclasses import replace

from prosar_models.config import EncoderConfig
from prosar_models.encoders.base import Encoder
from prosar_models.encoders.compact import CompactEncoder
from prosar_models.encoders.paper import CoSTEncoder, TS2VecEncoder
from prosar_models.plan import Plan

__all__ = ["CoSTEncoder", "CompactEncoder", "Encoder", "TS2VecEncoder", "build_encoder"]


def build_encoder(config: EncoderConfig, plan: Plan) -> Encoder:
    """Make the planned encoder, drawing its weights from torch's global stream."""
    if config.pooling is None:
        config = replace(config, pooling="max" if plan.pattern_positions else "pyramid")
    if plan.encoder == "compact":
        return CompactEncoder(config, plan)
    inputs = plan.channels + plan.covariates
    return (CoSTEncoder if plan.encoder == "cost" else TS2VecEncoder)(inputs, config)
