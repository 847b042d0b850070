"""Prototype-guided augmentation of time series for PyTorch."""

__version__ = "0.1.0"
