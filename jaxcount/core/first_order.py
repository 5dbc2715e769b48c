"""L-BFGS and minibatch steps through optax, for fits in which a Hessian costs too much.

optax supplies the directions, and the likelihood's compiled row kernels the gradients. Both
solvers work on columns scaled by their information, which is where such methods do well.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxcount.core.design import is_constant, pick, project, row_blocks, total
from jaxcount.core.likelihood import part_slices, predictors
from jaxcount.core.penalty import (
    Penalty,
    Solution,
    loglik_and_score,
    row_weights,
    step_length,
    weight_unit,
)
from jaxcount.core.rows import pairs, row_derivatives
from jaxcount.families import Family
from jaxcount.observations import Array, Observations

_LBFGS = optax.scale_by_lbfgs(memory_size=20)
_ADAM = optax.scale_by_adam()
_FLAT_ENOUGH = 1e-7  # a slope per standard error


def _scales(
    family: Family, observations: Observations, penalty: Penalty, start: np.ndarray
) -> np.ndarray:
    """(B, P) square roots of each coefficient's information; infinite for a column of zeros."""
    counts, weights, size = observations.counts, row_weights(observations), len(family.parts)
    at = list(predictors(observations, start).values())
    curvatures = row_derivatives(family.log_kernel, counts, weights, at, family.costly)[1 + size :]
    squares = np.zeros_like(start) + penalty.ridge
    for index, (part, place) in enumerate(part_slices(observations).items()):
        design = observations.designs[part]
        own = np.abs(np.nan_to_num(curvatures[pairs(size).index((index, index))], posinf=0))
        own = own + 0.01 * weights  # a part that starts near its limit need not stay there
        for rows in row_blocks(design):
            squares[:, place] += project(pick(design, slice(None), rows) ** 2, own[:, rows])
    return np.where(squares > 0, np.sqrt(squares), np.inf)


def lbfgs(
    family: Family,
    observations: Observations,
    penalty: Penalty,
    start: np.ndarray,
    *,
    max_iter: int = 2000,
) -> Solution:
    """Maximise the log-likelihood less a ridge penalty from a (B, P) `start`."""
    scales = _scales(family, observations, penalty, start)
    tolerance = _FLAT_ENOUGH * np.sqrt(weight_unit(observations))
    coefficients, position = start, np.zeros_like(start)
    loglik, score = loglik_and_score(family, observations, start)
    passes, running = np.ones(len(start), int), np.isfinite(loglik)
    memory = _empty_memory(_LBFGS, start)
    for iteration in range(max_iter + 1):
        slope = (score - penalty.ridge * coefficients) / scales
        converged = np.abs(slope).max(axis=1) <= tolerance
        running &= ~converged
        if iteration == max_iter or not running.any():
            break
        with jax.enable_x64():
            direction, memory = _lbfgs_direction(slope, memory, position)
        direction = np.where(running[:, None], direction, 0)
        step, promise = direction / scales, np.nan_to_num(slope * direction).sum(1)
        origin = coefficients, loglik - penalty.cost(coefficients)
        length, new_loglik, new_score = step_length(
            family, observations, penalty, origin, step, promise
        )
        passes += running
        running &= length > 0
        position = position + length[:, None] * direction
        coefficients = coefficients + length[:, None] * step
        loglik = np.where(running, new_loglik, loglik)
        score = np.where(running[:, None], new_score, score)
    return Solution(coefficients, converged, passes)


def _empty_memory(method: optax.GradientTransformation, start: np.ndarray) -> Any:
    """`method.init` for each dataset, which is all zeros, without compiling anything."""
    with jax.enable_x64():
        shapes = jax.eval_shape(jax.vmap(method.init), start)
    return jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)


@jax.jit
@jax.vmap
def _lbfgs_direction(slope: Array, memory: Any, position: Array) -> tuple[Array, Any]:
    """Where the likelihood was convex over the last step, the memory is wiped."""
    descent, updated = _LBFGS.update(-slope, memory, position)
    curved = (position - memory.params) @ (-slope - memory.updates) > 0
    trusted = (memory.count > 0) & curved & (descent @ slope < 0)
    fresh = _LBFGS.init(position)._replace(
        count=memory.count * 0 + 1, params=position, updates=-slope
    )
    return jax.tree.map(partial(jnp.where, trusted), (-descent, updated), (slope, fresh))


def minibatch(
    family: Family,
    observations: Observations,
    penalty: Penalty,
    start: np.ndarray,
    *,
    batch_size: int = 1024,
    epochs: int = 3,
    learning_rate: float = 0.1,
    seed: int = 0,
    max_iter: int = 2000,
) -> Solution:
    """Adam on shuffled rows. Its noise keeps it from settling, so `lbfgs` takes it from there."""
    scales = _scales(family, observations, penalty, start)
    rows, random = observations.counts.shape[1], np.random.default_rng(seed)
    batches = -(-rows // batch_size)
    # Adam moves each coordinate by about its rate, so that is put in units of one row's noise.
    reach = learning_rate * np.sqrt(total(row_weights(observations)) / start.shape[1])[:, None]
    coefficients, memory = start, _empty_memory(_ADAM, start)
    for epoch in range(epochs):
        for index, batch in enumerate(np.array_split(random.permutation(rows), batches)):
            some = jax.tree.map(partial(_rows_of, batch), observations)
            score = loglik_and_score(family, some, coefficients)[1] * (rows / len(batch))
            slope = (score - penalty.ridge * coefficients) / scales
            with jax.enable_x64():
                direction, memory = _adam_direction(np.where(np.isfinite(slope), slope, 0), memory)
            left = 1 - (epoch + index / batches) / epochs
            coefficients = coefficients + left**2 * reach * np.asarray(direction) / scales
    before, after = (
        loglik_and_score(family, observations, at)[0] - penalty.cost(at)
        for at in (start, coefficients)
    )
    better = np.where((after > before)[:, None], coefficients, start)
    solution = lbfgs(family, observations, penalty, better, max_iter=max_iter)
    return solution._replace(passes=solution.passes + epochs)


def _rows_of(rows: np.ndarray, array: np.ndarray) -> np.ndarray:
    return array if is_constant(array) else array[:, rows]


_adam_direction = jax.jit(jax.vmap(_ADAM.update))
