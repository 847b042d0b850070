"""Readers, downstream tasks and benchmark protocols for time-series encoders."""

__version__ = "0.1.0"
