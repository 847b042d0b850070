"""The benchmark protocols: the same probes and controls for any encoder."""
