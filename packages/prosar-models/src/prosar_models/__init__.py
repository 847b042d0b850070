"""The ProSAR estimator, its encoders, losses and training loop."""

__version__ = "0.1.0"
