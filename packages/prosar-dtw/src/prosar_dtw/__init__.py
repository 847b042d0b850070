"""Batched dynamic time warping, prototype matching and semantic segments."""

__version__ = "0.1.0"
