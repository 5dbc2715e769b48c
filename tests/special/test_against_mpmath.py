"""Values and first two derivatives of the stable functions."""

import jax
import mpmath as mp
import numpy as np
import pytest

from jaxcount.special import elementary, ratios, saddlepoint
from jaxcount.special.partials import partials_up_to, shared_derivatives
from jaxcount.special.summation import Rule, count_nodes

pytestmark = pytest.mark.usefixtures("x64")
POSITIVE = [1e-12, 1e-3, 0.3, 0.71, 1.0, 1.42, 7.9, 8.1, 1e3, 1e12]
REAL = [-40, -3, -0.26, -0.24, -1e-9, 1e-9, 0.24, 0.26, 3, 40]


def check(function, exact, points, counts=None, rtol=1e-12, atol=0.0):
    """`points` has a row a variable. Both functions take `counts` first, if there are any."""
    points, counts = np.atleast_2d(points).astype(float), [] if counts is None else [counts]
    found = jax.jit(lambda n, at: partials_up_to(2, lambda *x: function(*n, *x), tuple(at)))
    with mp.workdps(80):
        for key, values in found(counts, points).items():
            orders, true = [key.count(i) for i in range(len(points))], []
            for row in np.vstack([*counts, points]).T.tolist():
                row = [mp.mpf(x) for x in row]
                n, at = row[: len(counts)], row[len(counts) :]
                true.append(float(mp.diff(lambda *x, n=n: exact(*n, *x), at, orders)))
            np.testing.assert_allclose(values, true, rtol=rtol, atol=atol, err_msg=str(key))


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (elementary.log, mp.log, POSITIVE),
        (elementary.reciprocal, lambda x: 1 / x, POSITIVE),
        (elementary.log1p, mp.log1p, [-0.999, -0.3, -1e-20, *POSITIVE]),
        (lambda x: elementary.log_gap(x, 1 + x), lambda x: x - mp.log1p(x), [-0.9, *POSITIVE[:-2]]),
        (elementary.softplus, lambda x: mp.log1p(mp.exp(x)), REAL),
        (lambda x: elementary.sigmoids(x)[1], lambda x: 1 / (1 + mp.exp(x)), [-40, -3, 0.3, 40]),
        (elementary.log1mexp, lambda x: mp.log(-mp.expm1(x)), [-60, -3, -0.5, -1e-12]),
        (lambda x: elementary.logaddexp(x, 2 * x), lambda x: x + mp.log1p(mp.exp(x)), REAL),
        (ratios.exprel, lambda x: mp.expm1(x) / x, REAL),
    ],
)
def test_elementary(function, exact, points):
    check(function, exact, points)


def test_stirling_error():
    def exact(x):
        return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2

    check(saddlepoint.stirling_error, exact, POSITIVE, atol=1e-14)


def test_poisson():
    check(
        lambda n, x: saddlepoint.poisson_peak(n) - saddlepoint.poisson_deviance(n, x),
        lambda n, x: n * x - mp.exp(x) - mp.loggamma(n + 1),
        [-60, -60, 1, 2, 27],
        np.array([0, 1, 3, 40, 1e12]),
    )


def test_negative_binomial():
    def found(n, log_mu, log_alpha):
        deviance = saddlepoint.negative_binomial_deviance(n, log_mu, log_alpha)
        return saddlepoint.negative_binomial_peak(n, log_alpha) - deviance

    def exact(n, log_mu, log_alpha):
        size, log_odds = mp.exp(-log_alpha), log_mu + log_alpha
        choose = mp.loggamma(n + size) - mp.loggamma(size) - mp.loggamma(n + 1)
        return choose + n * log_odds - (n + size) * mp.log1p(mp.exp(log_odds))

    points = [[1, 1, 2, 2, -30, -60, 27], [0, -35, -18.4, -35, 30, 1, -3]]
    check(found, exact, points, np.array([0, 0, 5, 12, 3, 1, 1e12]), atol=2e-14)


def test_shared_derivatives_serve_reverse_mode_at_any_order_through_a_loop():
    @shared_derivatives
    def power(n, x):
        return jax.lax.fori_loop(0, n, lambda _, product: product * x, 1.0)

    fourth = jax.grad(jax.grad(jax.grad(jax.grad(power, 1), 1), 1), 1)
    assert jax.jit(fourth)(6, 2.0) == pytest.approx(360 * 2**2)


def test_count_nodes_sum_short_and_long_ranges():
    first, last = np.array([1.0, 1, 1, 50]), np.array([9.0, 129, 1e9, 1e4])
    nodes, weights = jax.jit(count_nodes, static_argnums=2)(first, last, Rule(32, 64))
    true = [float(mp.zeta(1.5, a) - mp.zeta(1.5, b + 1)) for a, b in zip(first, last, strict=True)]
    np.testing.assert_allclose((weights * nodes**-1.5).sum(0), true, rtol=1e-13)
