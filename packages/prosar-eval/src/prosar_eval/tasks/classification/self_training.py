"""Letting unlabelled series move the boundaries between classes into the gaps between them."""

import numpy as np
from scipy.special import softmax

from prosar_eval.tasks.arrays import Array
from prosar_eval.tasks.classification.kernel_ridge import Fit, restraint, whitening

_ROUNDS = 10
_SHARPNESS = 10.0
_GUESS_PENALTY = 0.05
# The guesses are pulled only part of the way to the labels' class shares. All the way gains a
# little where those shares are right, and loses ten points and more where they are not.
_PULL, _PULL_ROUNDS = 0.5, 8


def self_trained_weights(kernel: Array, codes: Array, supervised: Fit) -> Array:
    """Weights (series, classes) that turn similarities to all the series into log-odds.

    Parameters
    ----------
    kernel : (series, series), the labelled ones first
    codes : their class numbers
    supervised : what they give alone
    """
    known, classes = len(codes), supervised.weights.shape[1]
    first = scores = kernel[known:, :known] @ supervised.weights
    targets = np.eye(classes)[np.pad(codes, (0, len(scores)))]
    shares = targets[:known].mean(axis=0)

    whiten = whitening(kernel)
    features = kernel @ whiten
    penalties = np.repeat([supervised.penalty, _GUESS_PENALTY], [known, len(scores)])
    trusted = features.T / penalties
    solution = np.linalg.solve(trusted @ features + np.eye(len(trusted)), trusted)
    leverage = np.einsum("if,fi->i", features, solution)[known:, None]
    for _ in range(_ROUNDS):
        targets[known:] = _guesses(scores, shares)
        # Each series is judged by the others, or it would only confirm its own guess.
        fitted = features[known:] @ (solution @ targets)
        scores = (fitted - leverage * targets[known:]) / (1 - leverage)

    sharpness = supervised.sharpness * restraint(fitted, first)  # guesses are no new evidence
    weights: Array = sharpness * whiten @ (solution @ targets)
    return weights


def _guesses(scores: Array, shares: Array) -> Array:
    bias = np.zeros(len(shares))
    guesses: Array = softmax(_SHARPNESS * scores, axis=1)
    for _ in range(_PULL_ROUNDS):
        bias = _PULL * (bias + np.log((shares + 1e-9) / (guesses.mean(axis=0) + 1e-9)))
        guesses = softmax(_SHARPNESS * scores + bias, axis=1)
    return guesses
