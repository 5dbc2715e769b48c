import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import linalg, special, stats

from jaxcount.distributions import GNB, BirthProcess, Faddy

pytestmark = pytest.mark.usefixtures("x64", "quick_compile")


def test_faddy_holds_the_poisson_and_the_negative_binomial():
    rng = np.random.default_rng(0)
    n = np.floor(np.exp(rng.uniform(0, 6, 60))) - 1
    a, b = np.exp(rng.uniform(-5, 2, 60)), np.exp(rng.uniform(-5, 5, 60))
    true = stats.nbinom.logpmf(n, b, np.exp(-a))
    np.testing.assert_allclose(Faddy(a, b, np.ones(60)).log_prob(n), true, rtol=1e-10)
    true = stats.poisson.logpmf(n, a * b)
    np.testing.assert_allclose(Faddy(a * b, b, np.zeros(60)).log_prob(n), true, rtol=1e-10)
    assert np.isnan(Faddy(a, b, np.full(60, 1.1)).log_prob(n)).all()


def test_faddy_moments_under_exponential_growth():
    a, b = np.array([3.5, 1e-4, 2, 3, 5]), np.array([1e-3, 1, 50, 3, 1])
    faddy, true = Faddy(a, b, 1.0), stats.nbinom(b, np.exp(-a))
    np.testing.assert_allclose(faddy.mean(), true.mean(), rtol=1e-9)
    np.testing.assert_allclose(faddy.variance(), true.var(), rtol=1e-8)


def test_faddy_gradient_against_the_matrix_exponential():
    def true(x):
        rates = np.exp(x[0]) * (1 + np.arange(7) / np.exp(x[1])) ** x[2]
        return np.log(linalg.expm(np.diag(-rates) + np.diag(rates[:-1], 1))[0, 6])

    def found(x):
        return Faddy(log_lambda0=x[0], log_b=x[1], c=x[2]).log_prob(6)

    x = np.array([1.5, 0.3, -0.4])
    differences = [(true(x + step) - true(x - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(jax.jit(jax.grad(found))(x), differences, rtol=1e-7)


def test_any_rates_in_log_space():
    rng = np.random.default_rng(1)
    rates = np.exp(rng.uniform(-6, 7, (12, 20)))
    rates[0], rates[1] = 3 + 1e-9 * np.arange(20), np.r_[0.1, 200 + 1e-6 * np.arange(19)]
    rates[2] = np.r_[1.5, 4 + 0.5 * np.arange(19)]
    rates[3] += 100
    n = np.arange(20)[:, None]

    def partial_fractions(row, n):
        row = [mp.mpf(2 * rate) for rate in row[: n + 1]]
        terms = (mp.exp(-x) / mp.fprod(y - x for y in row if y != x) for x in row)
        return float(mp.log(mp.fprod(row[:-1]) * mp.fsum(terms)))

    with mp.workdps(250):
        true = np.array([[partial_fractions(row, k) for row in rates] for k in range(20)])
    process = BirthProcess(rates, time=2)
    np.testing.assert_allclose(process.log_prob(n), true, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(true[:, 2], GNB(3.0, 8.0, 1.0).log_prob(np.arange(20)), rtol=1e-11)
    lower = np.array([special.logsumexp(true[: k + 1], axis=0) for k in range(20)])
    np.testing.assert_allclose(process.cdf(n), np.exp(lower), rtol=1e-7, atol=1e-300)


def test_a_zero_rate_stops_the_process():
    process = BirthProcess(0.7 * np.arange(5.0, -1, -1))  # five individuals, each dying once
    true = stats.binom(5, -np.expm1(-0.7))
    np.testing.assert_allclose(process.log_prob(np.arange(8)), true.logpmf(np.arange(8)))
    assert process.mean() == pytest.approx(true.mean(), rel=1e-10)
    assert process.sample(jax.random.key(0), 10_000).mean() == pytest.approx(true.mean(), abs=0.05)
