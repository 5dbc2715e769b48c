"""Kernels reuse their buffers from call to call, which must never show in a result."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxcount as jc
from jaxcount.core.rows import derivative_kernel, map_rows
from jaxcount.core.tiles import CAPACITY
from jaxcount.families import POISSON


def sum_and_product(a, b):
    return a + b, a * b


@pytest.mark.parametrize("size", [0, 1, 79, 80, 81, CAPACITY, CAPACITY + 1, 2 * CAPACITY + 7])
def test_any_number_of_rows_gives_numpys_answer(size):
    a = np.random.default_rng(size).normal(size=size)
    assert_array_equal(map_rows(sum_and_product, a, 3.0), [a + 3, a * 3])


def test_a_result_outlives_later_calls_on_any_thread():
    inputs = np.random.default_rng(0).normal(size=(40, 2, 30, 17))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda pair: map_rows(sum_and_product, *pair)[1], inputs))
    assert_array_equal(results, inputs.prod(axis=1))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a: [jnp.sort(jnp.stack([a, -a]), axis=0)[1]], np.abs),
        (
            lambda a: [jax.pure_callback(np.cbrt, jax.ShapeDtypeStruct(a.shape, a.dtype), a)],
            np.cbrt,
        ),
        (lambda a: [jnp.linalg.inv(a[:, None, None] * jnp.eye(3))[:, 0, 0]], np.reciprocal),
    ],
    ids=["sort", "callback", "factorisation"],
)
def test_a_function_may_use_more_than_arithmetic(function, expected):
    a = np.random.default_rng(0).normal(size=200)
    assert_allclose(map_rows(function, a)[0], expected(a), rtol=1e-14)


def test_weights_of_one_fit_do_not_reach_the_next():
    rng = np.random.default_rng(0)
    for rows, weighted in [(50, False), (900, True), (300, False), (900, False), (20, True)] * 2:
        design = np.column_stack([np.ones(rows), rng.normal(size=rows)])
        counts, weights = rng.poisson(3, rows), rng.uniform(1, 3, rows) if weighted else None
        fit = jc.fit(counts=counts, design=design, weights=weights, family="poisson")
        each = stats.poisson.logpmf(counts, np.exp(design @ fit.table().estimate.to_numpy()))
        assert_allclose(fit.loglik, each @ (weights if weighted else np.ones(rows)), rtol=1e-12)


def poisson_mean(counts):
    return np.exp(jc.fit(counts=counts, family="poisson").table().estimate.item())


def test_a_fit_works_after_ctrl_c_during_a_kernel(monkeypatch):
    kernel = derivative_kernel(POISSON.log_kernel, 1)
    program = kernel._program

    def interrupted(*arguments):
        program(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(kernel, "_program", interrupted)
        with pytest.raises(KeyboardInterrupt):
            poisson_mean([1, 2, 6])
    assert_allclose(poisson_mean([1, 2, 6]), 3)


@pytest.mark.parametrize("setting", [jax.disable_jit, jax.debug_nans, jax.debug_infs])
def test_a_callers_debugging_settings_leave_kernels_alone(setting):
    with setting(True):
        found = map_rows(lambda a: [1 / a, a / a], np.array([0.0, 2]))
    assert_array_equal(found, [[np.inf, 0.5], [np.nan, 1]])


def test_a_kernel_can_be_made_and_run_while_the_caller_traces():
    scaled = jax.jit(lambda x: x * map_rows(lambda a, b, c: [a * b * c], 2.0, 3.0, 4.0).item())
    assert scaled(2.0) == 48
