"""FINCH clustering and a bank of latent and time-domain prototypes."""

__version__ = "0.1.0"
