"""Proximal Newton steps for L1 penalties and bounds. This is the only file that imports jaxopt.

Within one orthant the L1 penalty is linear, so each step is a quadratic programme on a box.
Coordinate descent finds which sides of the box hold, and a linear solve then gives the other
coordinates exactly, however correlated their columns are.
"""

import warnings

import jax
import numpy as np

from jaxcount.core.likelihood import Likelihood
from jaxcount.core.penalty import Penalty, Solution, step_length, weight_unit
from jaxcount.families import Family
from jaxcount.observations import Array, Observations

with warnings.catch_warnings():  # that it is no longer maintained, which a user cannot act on
    warnings.simplefilter("ignore", DeprecationWarning)
    from jaxopt import BoxCDQP

_DESCENT = BoxCDQP(maxiter=10, tol=0, implicit_diff=False, unroll=False)
_MOST_ROUNDS = 20
_LEAST_CURVATURE = 1e-13  # on the scale of correlations


def proximal_newton(
    family: Family,
    observations: Observations,
    penalty: Penalty,
    start: np.ndarray,
    *,
    max_iter: int = 200,
) -> Solution:
    """Maximise the penalised log-likelihood from a (B, P) `start` that is within the bounds."""
    likelihood, unit = Likelihood(family, observations), weight_unit(observations)
    coefficients, everyone = start.copy(), np.arange(len(start))
    converged, passes, running = everyone < 0, np.zeros(len(start), int), everyone
    for _ in range(max_iter):
        loglik, gradient, information = likelihood(coefficients[running].T, running)
        passes[running] += 1
        finite = np.isfinite(loglik + gradient.sum(axis=0) + information.sum(axis=(0, 1)))
        running = running[finite]
        if not len(running):
            break
        here = coefficients[running]
        target, promise = _newton_target(
            penalty,
            here,
            gradient.T[finite] - penalty.ridge * here,
            information.T[finite] + np.diag(penalty.ridge),
        )
        value = loglik[finite] - penalty.cost(here)
        some = jax.tree.map(lambda array, kept=running: _members(array, kept), observations)
        length = step_length(family, some, penalty, (here, value), target - here, promise)[0]
        partway = here + length[:, None] * (target - here)
        converged[running] = promise < 1e-10 * unit[running] + 1e-16 * np.abs(value)
        # A move along a flat direction can cut the last step short of an exact zero.
        zeroed = converged[running, None] & (target == 0) & (penalty.lasso * np.abs(here) < 1e-10)
        exact = (length[:, None] == 1) | (zeroed & (penalty.lasso > 0))
        coefficients[running] = np.where(exact, target, partway)
        running = running[~converged[running] & (length > 0)]
        if not len(running):
            break
    return Solution(coefficients.clip(penalty.lower, penalty.upper), converged, passes)


def _members(array: np.ndarray, members: np.ndarray) -> np.ndarray:
    return array if len(array) in (1, len(members)) else array[members]


def _newton_target(
    penalty: Penalty, here: np.ndarray, gradient: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The quadratic model's top in the orthant that the gradient picks, and the slope to it."""
    side = np.where(here != 0, np.sign(here), np.sign(gradient)) * (penalty.lasso > 0)
    lower = np.where(side > 0, np.maximum(penalty.lower, 0), penalty.lower)
    upper = np.where(side < 0, np.minimum(penalty.upper, 0), penalty.upper)
    slope = gradient - side * penalty.lasso
    scale = np.sqrt(np.abs(np.diagonal(information, axis1=1, axis2=2)))
    scale = np.where(scale > 0, scale, 1)

    # Those inside the box move, and with them as many again that pull hardest away from a side.
    inside = (lower < here) & (here < upper) & ((here != 0) | (penalty.lasso == 0))
    pulling = ((slope > 0) & (here < upper)) | ((slope < 0) & (here > lower))
    urgency = np.where(inside, np.inf, np.where(pulling, np.abs(slope) / scale, 0))
    counts = np.minimum((urgency > 0).sum(axis=1), 2 * inside.sum(axis=1) + 16)
    chosen = np.argsort(-urgency, axis=1, kind="stable")[:, : max(counts.max(), 1)]
    moving, members = np.arange(chosen.shape[1]) < counts[:, None], np.arange(len(here))[:, None]

    at, lower, upper, slope, scale = (
        x[members, chosen] for x in (here, lower, upper, slope, scale)
    )
    block = information[members[..., None], chosen[..., None], chosen[:, None]]
    curvature = _positive(_restricted(block / scale[..., None] / scale[:, None], moving))
    below, above = (np.where(moving, (edge - at) * scale, 0) for edge in (lower, upper))
    step = _top_in_box(curvature, slope / scale, below, above)
    reached = np.where(step <= below, lower, np.where(step >= above, upper, at + step / scale))
    target = here.copy()
    target[members, chosen] = np.where(moving, reached, at)
    return target, (slope / scale * step).sum(axis=1)


def _restricted(matrix: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return np.where(kept[..., None] & kept[:, None], matrix, np.eye(kept.shape[1]))


def _positive(matrix: np.ndarray) -> np.ndarray:
    """With the signs of negative eigenvalues turned, so that a step goes uphill."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(np.abs(values), _LEAST_CURVATURE)[:, None]) @ vectors.mT


def _top_in_box(
    curvature: np.ndarray, slope: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """The s in each box that maximises slope's - s'(curvature)s / 2."""
    step, unsolved = np.zeros_like(slope), np.arange(len(slope))
    for _ in range(_MOST_ROUNDS):
        programme = (array[unsolved] for array in (step, curvature, slope, lower, upper))
        step[unsolved], solved = _improve(*programme)
        unsolved = unsolved[~solved]
        if not len(unsolved):
            break
    return step


def _improve(
    step: np.ndarray, curvature: np.ndarray, slope: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sweeps of coordinate descent, then straight for the top of each face until one holds it."""

    def residual() -> np.ndarray:
        return slope - (curvature @ step[..., None])[..., 0]

    step = _descend(step, curvature, -slope, lower, upper)
    for _ in range(_MOST_ROUNDS):
        free = (lower < step) & (step < upper)
        move = np.linalg.solve(_restricted(curvature, free), (residual() * free)[..., None])[..., 0]
        edge = np.where(move > 0, upper, lower)
        room = np.where(move != 0, (edge - step) / move, np.inf)
        share = np.minimum(room.min(axis=1, keepdims=True), 1)
        step = np.where(room <= share, edge, step + share * move)
        if (share == 1).all():
            break
    left = residual()
    pulling = ~free & (((left > 1e-10) & (step < upper)) | ((left < -1e-10) & (step > lower)))
    return step, (share[:, 0] == 1) & ~pulling.any(axis=1)


def _descend(*programme: np.ndarray) -> np.ndarray:
    """jaxopt's sweeps, on blocks of a few fixed shapes so that few are ever compiled."""
    members, size = programme[0].shape
    width = max(16, 1 << (size - 1).bit_length())
    block = max(2**13 // width**2, 1)
    padding = [(0, -members % block), (0, width - size), (0, width - size)]
    padded = [np.pad(array, padding[: array.ndim]) for array in programme]
    with jax.enable_x64():
        steps = [
            _sweeps(*(array[first : first + block] for array in padded))
            for first in range(0, members, block)
        ]
    return np.concatenate(steps)[:members, :size]


@jax.jit
@jax.vmap
def _sweeps(step: Array, quadratic: Array, linear: Array, lower: Array, upper: Array) -> Array:
    return _DESCENT.run(step, (quadratic, linear), (lower, upper)).params
