"""The training loop, its batches, its devices and its processes."""
