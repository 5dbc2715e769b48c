"""Penalties and bounds, and what the solvers for them share."""

from typing import NamedTuple

import numpy as np

from jaxcount.core.design import project, total
from jaxcount.core.likelihood import part_slices, predictors, summands
from jaxcount.core.rows import row_derivatives
from jaxcount.families import Family
from jaxcount.observations import Observations

_LONGEST_MOVE = 5.0  # in a linear predictor, unless that is far out already
_MOST_CUTS = 40
ROUNDING = 1e-13  # of a log-likelihood, relative


class Penalty(NamedTuple):
    """Each array has a value for each of the P coefficients."""

    ridge: np.ndarray
    lasso: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    intercept: np.ndarray  # true for a column of ones

    @property
    def shrunk(self) -> np.ndarray:
        return (self.ridge > 0) | (self.lasso > 0)

    @property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def cost(self, coefficients: np.ndarray) -> np.ndarray:
        """What is taken from the log-likelihood at (B, P) coefficients."""
        return coefficients**2 @ self.ridge / 2 + np.abs(coefficients) @ self.lasso


class Solution(NamedTuple):
    coefficients: np.ndarray  # (B, P)
    converged: np.ndarray  # (B,)
    passes: np.ndarray  # (B,)


def loglik_and_score(
    family: Family, observations: Observations, coefficients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (B,) log-likelihoods and their (B, P) gradients, without the cost of a Hessian."""
    at, slices = predictors(observations, coefficients), part_slices(observations)
    loglik, score = np.zeros(len(coefficients)), np.zeros_like(coefficients)
    for function, parts, weights, costly in summands(family, observations):
        own = [at[part] for part in parts]
        value, *slopes = row_derivatives(function, observations.counts, weights, own, costly)
        loglik += total(value)
        for part, slope in zip(parts, slopes, strict=False):
            score[:, slices[part]] += project(observations.designs[part], slope)
    return loglik, score


def row_weights(observations: Observations) -> np.ndarray:
    weights = observations.weights
    return np.ones((1, observations.counts.shape[1])) if weights is None else weights


def weight_unit(observations: Observations) -> np.ndarray:
    """(B,): weights below 1 scale the likelihood down, and a negligible gain with it."""
    return np.minimum(row_weights(observations).max(axis=1), np.ones(len(observations.counts)))


def step_length(
    family: Family,
    observations: Observations,
    penalty: Penalty,
    origin: tuple[np.ndarray, np.ndarray],
    step: np.ndarray,
    promise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Backtrack until a share of the (B,) `promise`, the slope along `step`, is gained.

    `origin` holds the coefficients and their penalised log-likelihood. The result is the share of
    each step to take, which is 0 if none would do, and `loglik_and_score` where it leads.
    """
    coefficients, value = origin
    length, at = np.ones(len(step)), predictors(observations, coefficients)
    for part, move in predictors(observations._replace(offsets={}), step).items():
        allowed = np.maximum(_LONGEST_MOVE, np.abs(at[part]) / 2)
        length = np.fmin(length, (allowed / np.abs(move)).min(axis=1))
    for _ in range(_MOST_CUTS):
        trial = coefficients + length[:, None] * step
        loglik, score = loglik_and_score(family, observations, trial)
        enough = value + 1e-4 * length * promise - ROUNDING * np.abs(value)
        gained = (loglik - penalty.cost(trial) >= enough) & np.isfinite(score).all(axis=1)
        if (gained | (promise == 0)).all():
            break
        length = np.where(gained, length, 0.4 * length)
    return np.where(gained, length, 0), loglik, score
