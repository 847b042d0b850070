"""The network that predicts quantiles from normalised windows, and its adaptation."""
