"""Run folders, and pretraining into them."""

from prosar_cli.runs.folder import Run

__all__ = ["Run"]
