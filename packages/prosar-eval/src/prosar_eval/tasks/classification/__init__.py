"""Kernel ridge classification on a frozen encoder.

`classifier` is the estimator. `head` says how a probability is computed, `kernel_ridge` and
`self_training` fit its weights, and `explanation` attributes a label to time steps.
"""
