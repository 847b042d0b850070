"""Networks from (series, time, channels) to one vector a token."""

from prosar_models.encoders.base import Defaults, Encoder, Pooling
from prosar_models.encoders.compact import CompactEncoder
from prosar_models.encoders.paper import AutoTCLEncoder, CoSTEncoder, TS2VecEncoder
from prosar_models.encoders.plain import as_encoder

ENCODERS: dict[str, type[Encoder]] = {
    "compact": CompactEncoder,
    "ts2vec": TS2VecEncoder,
    "cost": CoSTEncoder,
    "autotcl": AutoTCLEncoder,
}

__all__ = [
    "ENCODERS",
    "AutoTCLEncoder",
    "CoSTEncoder",
    "CompactEncoder",
    "Defaults",
    "Encoder",
    "Pooling",
    "TS2VecEncoder",
    "as_encoder",
]
