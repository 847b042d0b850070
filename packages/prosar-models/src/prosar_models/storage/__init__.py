"""Checkpoints: the present format, and migrations from the earlier ones."""
