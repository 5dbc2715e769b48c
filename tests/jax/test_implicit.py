"""Implicit derivatives in every family, against finite differences of the eager engine's fits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxcount.core.estimate import estimate
from jaxcount.core.implicit import follow_maximum
from jaxcount.families import FAMILIES
from jaxcount.observations import Observations

ROWS = 150
RANDOM = np.random.default_rng(3)
DESIGN = np.c_[np.ones(ROWS), RANDOM.normal(size=ROWS)][None]
MEANS = np.exp(DESIGN @ [1.6, 0.3])
COUNTS = RANDOM.negative_binomial(4, 4 / (4 + MEANS)) * 1.0
INFLATED = COUNTS * (RANDOM.random(ROWS) > 0.2)
WEIGHTS = RANDOM.uniform(0.5, 2, (1, ROWS))
MOVES = RANDOM.normal(size=(3, 1, ROWS))


def problem(family, t, counts, censored=None):
    """Data that the five elements of `t` move: design, offset, weights, exposure and ridge."""
    designs = dict.fromkeys(family.parts, np.ones((1, 1, 1)))
    designs["count"] = DESIGN + t[0] * MOVES[:2].transpose(1, 2, 0)
    weights, exposure = WEIGHTS + t[2] * MOVES[1], 1 + 0.1 * WEIGHTS + t[3] * MOVES[2]
    observations = Observations(
        counts, designs, {"count": t[1] * MOVES[0]}, exposure, weights, censored
    )
    return observations, (0.5 + t[4]) * (np.arange(len(family.parts) + 1) == 1)


def solve(family, t, *data):
    observations, ridge = problem(family, t, *data)
    first = estimate(family, observations, ridge=ridge)
    # From the maximum itself, so that the covariance is exact enough to take differences of.
    again = estimate(family, observations, ridge=ridge, start=first.coefficients)
    return jax.tree.map(lambda array: array[0], again if first.status == 0 else first)


def eager(family, t, *data):
    solved = solve(family, t, *data)
    std_error = np.linalg.norm(solved.root[~solved.flat], axis=0)
    return np.r_[solved.coefficients, std_error, solved.loglik]


def implicit(family, counts, censored=None):
    solved = solve(family, np.zeros(5), counts, censored)

    def outputs(t):
        data = problem(family, t, jnp.asarray(counts), censored)
        coefficients, covariance, loglik = follow_maximum(family, *data, solved)
        variance = jnp.diag(covariance)  # 0 at a limit, where the root has no derivative
        return jnp.r_[coefficients, jnp.sqrt(jnp.where(variance > 0, variance, 1)), loglik]

    return outputs, solved


def differences(function, step=1e-4):
    moves = step * np.eye(5)
    pairs = [8 * (function(h) - function(-h)) - function(2 * h) + function(-2 * h) for h in moves]
    return np.stack(pairs, axis=-1) / (12 * step)


# The quasi-Poisson has the Poisson's likelihood; its scale is tested through `mle`.
@pytest.mark.parametrize("name", [name for name in FAMILIES if not FAMILIES[name].quasi])
def test_reverse_derivatives_match_finite_differences(name, x64, quick_jit):
    family = FAMILIES[name]
    counts = INFLATED if "zero" in family.parts and name != "faddy" else COUNTS + family.positive
    outputs, solved = implicit(family, counts)
    assert solved.status == 0
    expected = differences(lambda t: eager(family, t, counts))
    found = quick_jit(jax.jacrev(outputs))(np.zeros(5))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


def test_second_derivatives_at_a_boundary_are_the_simpler_models(x64, quick_jit):
    counts = RANDOM.binomial(20, MEANS / 20) * 1.0
    outputs, solved = implicit(FAMILIES["nb2"], counts)
    assert solved.status == 1
    direction = np.array([0.3, 1, -0.5, 0.2, 2])
    first = jax.jacrev(lambda s: outputs(s * direction)[np.array([0, 1, 3, 4, 6])])
    slope, bend = quick_jit(lambda s: jax.jvp(first, (s,), (1.0,)))(0.0)

    step = 1e-3
    poisson = [eager(FAMILIES["poisson"], k * step * direction, counts) for k in range(-2, 3)]
    np.testing.assert_allclose(slope, np.dot([1, -8, 0, 8, -1], poisson) / 12 / step, rtol=1e-5)
    expected = np.dot([-1, 16, -30, 16, -1], poisson) / 12 / step**2
    np.testing.assert_allclose(bend, expected, rtol=1e-5, atol=1e-7)


def test_censored_counts(x64, quick_jit):
    family, data = FAMILIES["poisson"], (np.minimum(COUNTS, 8), COUNTS >= 8)
    found = quick_jit(jax.jacfwd(implicit(family, *data)[0]))(np.zeros(5))
    expected = differences(lambda t: eager(family, t, *data))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)
