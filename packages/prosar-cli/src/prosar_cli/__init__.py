"""The prosar command, its figures and its report."""

__version__ = "0.3.0"
MEMBERS = ("dtw", "augment", "proto", "models", "eval", "cli")
