"""FINCH clustering and a bank of latent and time-domain prototypes."""

from prosar_proto.bank import PrototypeBank
from prosar_proto.clustering import finch
from prosar_proto.config import BankConfig
from prosar_proto.decoder import Decoder
from prosar_proto.events import EventFinder
from prosar_proto.short import (
    ShortBank,
    ShortPrototypes,
    doubling_lengths,
    refined_prototypes,
    standardised,
)

__version__ = "0.3.0"
__all__ = [
    "BankConfig",
    "Decoder",
    "EventFinder",
    "PrototypeBank",
    "ShortBank",
    "ShortPrototypes",
    "doubling_lengths",
    "finch",
    "refined_prototypes",
    "standardised",
]
