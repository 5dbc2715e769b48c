import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import linalg, stats
from support import DATA, REFERENCE, needs_reference

from jaxcount.distributions import GNB
from jaxcount.special.partials import partials_up_to

pytestmark = pytest.mark.usefixtures("x64")
ROWS = 1200  # every call is padded to this, so that each method compiles once


def _derivatives(method):
    @jax.jit
    def compiled(n, *logs):
        def at(l0, l1, la):
            return getattr(GNB(log_lambda0=l0, log_lambda1=l1, log_a=la), method)(n)

        return list(partials_up_to(2, at, logs).values())

    def padded(rows):
        return np.array(compiled(*np.resize(rows, (ROWS, 4)).T)).T[: len(rows)]

    return padded


log_prob, log_at_least = _derivatives("log_kernel"), _derivatives("log_at_least")


def _rows(n, *rates):
    with np.errstate(divide="ignore"):
        return np.column_stack(np.broadcast_arrays(n, *map(np.log, rates))).astype(float)


@pytest.mark.parametrize(
    ("path", "method", "tolerance"),
    [
        (DATA / "gnb_reference_rows.csv", log_prob, 1e-10),
        (DATA / "gnb_survival_rows.csv", log_at_least, 1e-9),
        pytest.param(REFERENCE / "gnb/gnb_reference.csv", log_prob, 1e-10, marks=needs_reference),
        pytest.param(REFERENCE / "gnb/gnb_survival.csv", log_at_least, 1e-9, marks=needs_reference),
    ],
)
def test_sixty_digit_reference(path, method, tolerance):
    table = np.genfromtxt(path, delimiter=",", skip_header=1)
    found, true = method(_rows(*table[:, :4].T)), table[:, 4:]
    assert np.isfinite(found).all()
    error = np.nanmax(np.abs(found - true) / np.maximum(1, np.abs(true)), axis=0)
    print(error)
    assert error[0] < tolerance
    assert error[1:].max() < 1e-7


@pytest.mark.parametrize("rates", [(1.5, 12.6, 0.45), (9, 0.2, 1.1), (2, 2, 0), (0.1, 0.01, 2)])
def test_matrix_exponential(rates):
    lambda0, lambda1, a = rates
    leaving = np.r_[lambda0, lambda1 + a * np.arange(24), 0]
    true = linalg.expm(np.diag(-leaving) + np.diag(leaving[:-1], 1))[0]
    rows = _rows(np.arange(25), *rates)
    np.testing.assert_allclose(np.exp(log_prob(rows)[:, 0]), true[:-1], rtol=1e-10, atol=1e-15)
    tails = true[::-1].cumsum()[::-1][:-1]
    np.testing.assert_allclose(np.exp(log_at_least(rows)[:, 0]), tails, rtol=1e-10, atol=1e-15)


def test_negative_binomial_case_up_to_a_of_30_and_counts_of_1e12():
    rng = np.random.default_rng(0)
    n = np.floor(np.exp(rng.uniform(0, 1, 600) ** 2 * 27.7))
    a, b = rng.uniform(0, 30, 600), np.exp(rng.uniform(-7, 4, 600))
    with mp.workdps(40):
        true = np.array(
            [
                float(mp.log(mp.binomial(r + k - 1, k)) - x * r + k * mp.log(-mp.expm1(-x)))
                for k, x, r in zip(*(map(mp.mpf, v) for v in (n, a, b)), strict=True)
            ]
        )
    found = log_prob(_rows(n, a * b, a * (b + 1), a))[:, 0]
    np.testing.assert_allclose(found, true, rtol=1e-10, atol=1e-10)


def test_is_nan_past_the_verified_range():
    assert np.isnan(log_prob(_rows([5], 1.0, 1.0, 60.0))[0, 0])


def test_boundaries_keep_their_tiny_slopes():
    n = np.arange(1.0, 12)
    # As lambda0 grows, log P(n) = log Poisson(n - 1) + (lambda1 - (n - 1)) / lambda0 + ...
    found = log_prob(_rows(n, np.exp(30), 3.0, 0.0))
    np.testing.assert_allclose(found[:, 0], stats.poisson.logpmf(n - 1, 3), atol=1e-11)
    np.testing.assert_allclose(found[:, 1], (n - 4) * np.exp(-30), atol=1e-14)
    np.testing.assert_allclose(found[:, 4], (4 - n) * np.exp(-30), atol=1e-14)
    # As a shrinks, the first two derivatives by log a are both proportional to it.
    found = log_prob(_rows(n, 2.0, 3.0, np.exp(-35)))
    slope = log_prob(_rows(n, 2.0, 3.0, 1e-6))[:, 3] * 1e6 * np.exp(-35)
    np.testing.assert_allclose(found[:, [3, 9]], np.c_[slope, slope], atol=1e-14)
    assert np.abs(log_at_least(_rows(n, np.exp(30), 3.0, 0.5))[:, [1, 4]]).max() < 1e-11
