"""Every method agrees with probabilities that are computed independently."""

from collections.abc import Callable

import jax
import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

from jaxcount import distributions as jd

pytestmark = pytest.mark.usefixtures("x64", "quick_compile")
N = np.arange(400.0)


class Own(jd.Distribution):
    rate: jax.Array
    formula: Callable = jd.static()

    def log_prob(self, n):
        return self.formula(n, self.rate)


def birth(rates):
    return linalg.expm(np.diag(-rates) + np.diag(rates[:-1], 1))[0]


def com(mu, nu):
    def chances(log_rate):
        return special.softmax(N * log_rate - nu * special.gammaln(N + 1))

    return chances(optimize.brentq(lambda x: chances(x) @ N - mu, -50, 500, xtol=1e-15))


def nb(mu, alpha):
    return stats.nbinom.pmf(N, 1 / alpha, 1 / (1 + alpha * mu))


def consul(mu, phi):
    theta = mu / phi**0.5
    rate = theta + (1 - phi**-0.5) * N
    return theta / rate * stats.poisson.pmf(N, rate)


def hurdle(chances, pi):
    return np.r_[pi, (1 - pi) * chances[1:] / chances[1:].sum()]


CASES = {
    "zip": lambda: (jd.ZIP(30.0, 0.2), 0.2 * (N == 0) + 0.8 * stats.poisson.pmf(N, 30)),
    "hurdle_nb1": lambda: (jd.Hurdle(jd.NB1(3.0, 2.0), pi=0.3), hurdle(nb(3, 2 / 3), 0.3)),
    "gnb": lambda: (jd.GNB(1.5, 4.0, 0.5), birth(np.r_[1.5, 4 + 0.5 * N[:-1]])),
    "genpoisson": lambda: (jd.GenPoisson(8.0, 2.5), consul(8, 2.5)),
    "compoisson": lambda: (jd.COMPoisson(12.0, 0.2), com(12, 0.2)),
    "faddy": lambda: (jd.Faddy(9.0, 2.0, -0.5), birth(9 * (2 + N) ** -0.5)),
}


@pytest.mark.parametrize("name", CASES)
def test_methods_agree_with_the_probabilities(name):
    distribution, true = CASES[name]()
    mean, variance = true @ N, true @ (N - true @ N) ** 2
    chances = np.exp(distribution.log_prob(N))
    np.testing.assert_allclose(chances, true, rtol=1e-10, atol=1e-15)
    assert chances.sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(distribution.cdf(N), true.cumsum(), rtol=1e-10)
    assert distribution.mean() == pytest.approx(mean, rel=1e-10)
    assert distribution.variance() == pytest.approx(variance, rel=1e-9)
    draws = np.asarray(distribution.sample(jax.random.key(1), 20_000)).astype(int)
    empirical = np.bincount(draws, minlength=len(N)).cumsum() / len(draws)
    assert np.abs(empirical - true.cumsum()).max() < 1.95 / len(draws) ** 0.5  # Kolmogorov, 0.1%


def test_own_distribution_needs_only_a_log_probability():
    rate = np.array([0.5, 300.0, 1e5])
    own = Own(rate, jax.scipy.stats.poisson.logpmf)
    assert len(jax.tree.leaves(own)) == 1
    n = np.array([9, 250, 100_500])
    np.testing.assert_allclose(own.log_survival(n), stats.poisson.logsf(n, rate), rtol=1e-7)
    slopes = jax.jit(jax.grad(lambda own: own.variance().sum()))(own)
    np.testing.assert_allclose(slopes.rate, 1, rtol=1e-6)
    draws = own.sample(jax.random.key(0), (20_000,))
    assert draws.shape == (20_000, 3)
    np.testing.assert_allclose(draws.var(0), rate, rtol=0.05)


def test_negative_binomial_tails_and_quantiles():
    rng = np.random.default_rng(0)
    mu, alpha = np.exp(rng.uniform(-8, 16, 300)), np.exp(rng.uniform(-12, 12, 300))
    n = np.floor(mu * np.exp(rng.normal(size=300) * np.minimum(2, 4 * (alpha + 1 / mu) ** 0.5)))
    size, p = 1 / alpha, 1 / (1 + alpha * mu)
    lower, upper = special.betainc(size, n + 1, p), special.betaincc(size, n + 1, p)
    flipped = (n + 1, size, alpha * mu * p)  # for where p rounds towards 1
    lower = np.where(p > 0.5, special.betaincc(*flipped), lower)
    upper = np.where(p > 0.5, special.betainc(*flipped), upper)
    distribution = jd.NB2(mu, alpha)
    np.testing.assert_allclose(distribution.cdf(n), lower, rtol=1e-9, atol=1e-300)
    np.testing.assert_allclose(np.exp(distribution.log_survival(n)), upper, rtol=1e-9, atol=1e-300)
    q = rng.uniform(size=300)
    np.testing.assert_array_equal(distribution.quantile(q), stats.nbinom.ppf(q, size, p))
    distinct = (lower > 1e-300) & (upper > 1e-6)
    np.testing.assert_array_equal(distribution.quantile(distribution.cdf(n))[distinct], n[distinct])
    ends = distribution.quantile(np.resize([0, 1, 1.5, np.nan], 300))[:4]
    np.testing.assert_array_equal(ends, [0, np.inf, np.nan, np.nan])


def test_com_poisson_from_geometric_to_two_point():
    mu = np.array([1e-20, 0.01, 3.0, 1.0, 3.3, 6.0, 120.0, 2e4, 1e12])
    nu = np.array([0.5, 4.0, 1e-9, 200.0, 200.0, 0.02, 3.0, 1e-14, 1.0])
    n = np.array([1, 2, 7, 2, 5, 30, 110, 1e5, 1e12 + 1e6])
    found = jd.COMPoisson(mu, nu).log_prob(n)
    true = [
        np.log(1e-20),
        np.log(com(0.01, 4)[2]),
        stats.geom.logpmf(8, 1 / 4),
        100 * np.log(1 / 2),  # P(0) = P(2) holds the mean at 1
        np.log(0.3) + np.log(3 / 7) + 200 * np.log(4 / 5),
        np.log(com(6, 0.02)[30]),
        np.log(com(120, 3)[110]),
        stats.geom.logpmf(1e5 + 1, 1 / 20001),
        stats.norm.logpdf(1e6, scale=1e6) - 1e-6 / 3,
    ]
    np.testing.assert_allclose(found, true, rtol=2e-9)


def test_com_poisson_derivatives_pass_through_the_solve():
    def of_logs(x):
        return jd.COMPoisson(log_mu=x[0], log_nu=x[1]).log_kernel(np.float64(7))

    def true(x):
        return np.log(com(*np.exp(x))[7])

    x, steps = np.array([1.2, -0.6]), 1e-3 * np.eye(2)
    differences = [
        [
            (true(x + u + v) - true(x + u - v) - true(x - u + v) + true(x - u - v)) / 4e-6
            for u in steps
        ]
        for v in steps
    ]
    np.testing.assert_allclose(jax.jit(jax.hessian(of_logs))(x), differences, rtol=1e-5)


def test_truncated_moments_at_both_limits():
    truncated = jd.ZeroTruncated(
        jd.NB2(log_mu=np.array([-30.0, -60]), log_alpha=np.array([30.0, 0]))
    )
    series = stats.logser(0.5)
    np.testing.assert_allclose(truncated.mean(), [series.mean(), 1], rtol=1e-11)
    np.testing.assert_allclose(truncated.variance(), [series.var(), np.exp(-60)], rtol=1e-11)


def test_sampling_at_large_rates():
    mu, alpha = np.array([4, 12, 1e8, 1e12, 1e12, 50]), np.array([0, 0, 0, 0, 1e-12, 0.3])
    draws = np.asarray(jd.NB2(mu, alpha).sample(jax.random.key(2), (50_000, 6)))
    scores = (draws - mu) / np.sqrt(mu + alpha * mu**2)
    np.testing.assert_allclose(scores.mean(0), 0, atol=0.02)
    np.testing.assert_allclose(scores.var(0), 1, atol=0.03)


def test_impossible_counts_and_invalid_parameters():
    found = jd.GenPoisson(np.array([2, 2, 2, 2, -1]), 0.25).log_prob([-1, 0.5, 4, 0, 0])
    np.testing.assert_allclose(found, [-np.inf, -np.inf, -np.inf, -4, np.nan])
    with pytest.raises(ValueError, match="either pi or logit"):
        jd.ZIP(1.0)


def test_float32_stays_float32():
    rates = np.float32([[1.5, 1e6, 2], [4, 4, 300], [0.5, 0, 3]])
    found = jd.GNB(*rates).log_prob(np.array([3, 3, 2000]))
    assert found.dtype == np.float32
    true = [birth(np.r_[1.5, 4 + 0.5 * N[:9]])[3], stats.poisson.pmf(2, 4)]
    np.testing.assert_allclose(found[:2], np.log(true), rtol=1e-4)
    assert np.isfinite(found[2])
