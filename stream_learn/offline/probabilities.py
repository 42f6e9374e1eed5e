"""From fits of 0/1 targets, which stray outside [0, 1], to probabilities.

p ∝ softplus(score / softness) ** power. Every class gets the same rising function, so the largest score
stays the likeliest class. A small softness with power 1 takes scores as they are; a large one is a softmax.
"""

import numpy as np

from stream_learn.base.arrays import Floats


def probabilities(scores: Floats, sharpness: tuple[float, float]) -> Floats:
    return np.exp(_log_probabilities(scores, *sharpness))


def calibrate(scores: Floats, targets: Floats, weight: Floats) -> tuple[float, float]:
    """The softness and power of least log loss. Targets are smoothed by one row, so neither runs away."""
    from scipy.optimize import minimize

    smoothed = (len(targets) * targets + 1 / targets.shape[1]) / (len(targets) + 1)
    shares = smoothed * (weight / weight.sum())[:, None]

    def loss(logs: Floats) -> float:
        return -float((shares * _log_probabilities(scores, *np.exp(logs))).sum())

    softness, power = np.exp(minimize(loss, [-2.0, 0.0], method="L-BFGS-B", bounds=[(-7, 2), (-3, 6)]).x)
    return float(softness), float(power)


def _log_probabilities(scores: Floats, softness: float, power: float) -> Floats:
    scaled = scores / softness
    with np.errstate(invalid="ignore"):  # a row of NaN is no prediction, and stays so
        logits = power * np.where(scaled < -30, scaled, np.log(np.logaddexp(0, scaled.clip(min=-30))))
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
