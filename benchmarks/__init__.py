"""Side-by-side timings of ProSAR and its peers."""
