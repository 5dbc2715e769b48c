import pickle

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats as jax_stats
from scipy import linalg, optimize, special

import jaxcount as jc
from jaxcount.families import custom, get_family, zero_inflated

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RANDOM.normal(size=200), "t": RANDOM.uniform(0.5, 2, 200)})
TABLE["y"] = RANDOM.negative_binomial(2, 2 / (2 + TABLE.t * np.exp(1.3 + 0.4 * TABLE.x)))
TABLE["inflated"] = TABLE.y * (RANDOM.random(200) > 0.3)


def nb_log_prob(n, alpha, mu):
    return jax_stats.nbinom.logpmf(n, 1 / alpha, 1 / (1 + alpha * mu))


OWN = custom("own_nb", nb_log_prob, {"dispersion": "log", "count": "log"}, contains=["poisson"])


def test_a_custom_nb_gives_the_built_in_ones_results():
    own, built_in = (jc.fit("y ~ x", TABLE, family, exposure="t") for family in (OWN, "nb2"))
    pd.testing.assert_frame_equal(own.table(), built_in.table(), rtol=1e-5)
    assert own.loglik == pytest.approx(built_in.loglik, abs=1e-9)
    np.testing.assert_allclose(own.predict(TABLE[:9]), built_in.predict(TABLE[:9]), rtol=1e-7)
    assert own.parameters().parameter[0] == "alpha"
    table = jc.compare("y ~ x", TABLE, ["poisson", OWN], exposure="t").table()
    assert table.set_index("family").aic.idxmin() == "own_nb"


def test_it_takes_a_zero_wrapper_and_a_batch():
    counts = np.c_[TABLE.inflated, TABLE.inflated * (TABLE.t < 1.7)]
    own, built_in = (
        jc.fit_many("~ x", TABLE, family, counts=counts) for family in (zero_inflated(OWN), "zinb")
    )
    pd.testing.assert_frame_equal(own.table(), built_in.table(), rtol=1e-4)


def test_a_link_function_and_starts_of_ones_own():
    def geometric(n, p):
        return jnp.log(p) + n * jnp.log1p(-p)

    family = custom("geometric", geometric, {"count": jax_stats.norm.cdf}, start={"count": 0})
    fit = jc.fit(counts=TABLE.y, family=family)
    assert fit.table().estimate[0] == pytest.approx(
        special.ndtri(1 / (1 + TABLE.y.mean())), abs=1e-8
    )


def test_it_survives_pickling(x64):
    copy = pickle.loads(pickle.dumps(OWN))
    at = jnp.array([0.0, 3]), jnp.ones(2), jnp.zeros(2)
    geometric = np.array([0, 3]) - np.array([1, 4]) * np.log(1 + np.e)
    np.testing.assert_allclose(copy.log_kernel(*at), geometric)


@pytest.mark.parametrize(
    ("name", "log_prob", "links", "message"),
    [
        ("nb2", lambda n, mu: -mu, {"count": "log"}, "new name"),
        ("own", lambda n, mu: -mu, {"mu": "log"}, "part 'count'"),
        ("own", lambda n, mu: -mu, {"count": "sqrt"}, "no link 'sqrt'"),
        ("own", nb_log_prob, {"count": "log"}, "one parameter for each link"),
        ("own", lambda n, mu: -mu.sum(), {"count": "log"}, "Do not sum"),
        ("own", lambda n, mu: np.log(mu), {"count": "log"}, "cannot trace"),
    ],
)
def test_bad_definitions_are_refused(name, log_prob, links, message):
    with pytest.raises(ValueError, match=message):
        custom(name, log_prob, links)


def test_faddy_reaches_the_maximum_of_the_matrix_exponentials_likelihood():
    states = np.arange(40.0)
    counts = (np.cumsum(RANDOM.exponential(size=(800, 40)) * (2 + states) / 20, 1) < 1.5).sum(1)

    def loss(at):
        b, c = np.exp(-at[1]), 1 - np.exp(-at[2])
        rates = np.exp(at[0]) * ((b + states) / (b + 1)) ** c
        chances = linalg.expm(1.5 * (np.diag(rates[:-1], 1) - np.diag(rates)))[0]
        return -np.log(chances[counts]).sum()

    truth = [np.log(20 / 3), -np.log(2), -np.log(2)]
    best = optimize.minimize(loss, truth, method="Nelder-Mead", options={"xatol": 1e-6})
    fit = jc.fit(counts=counts, family="faddy", exposure=np.full(800, 1.5))
    assert (fit.status, fit.loglik) == ("ok", pytest.approx(-best.fun, abs=1e-7))
    natural = fit.parameters().set_index("parameter").loc[["lambda1", "b", "1 - c"]]
    np.testing.assert_allclose(np.log(natural.estimate) * [1, -1, -1], best.x, atol=1e-4)
    steps = 1e-3 * np.eye(3)

    def bend(u, v):
        return sum(i * j * loss(best.x + i * u + j * v) for i in (1, -1) for j in (1, -1)) / 4e-6

    covariance = np.linalg.inv([[bend(u, v) for u in steps] for v in steps])
    np.testing.assert_allclose(
        natural.std_error / natural.estimate, np.diag(covariance) ** 0.5, 1e-3
    )


def test_faddys_link_keeps_c_at_or_below_1():
    zero, dispersion = np.random.default_rng(0).normal(0, 6, (2, 500))
    assert (get_family("faddy").distribution(0.0, zero, dispersion).c <= 1).all()


def test_faddy_with_a_slow_first_jump_and_then_a_steady_rate_ends_at_b_0():
    counts = np.array([0, 0, 0, 0, 4, 5, 6, 5, 4, 7, 3, 5, 6, 0])
    fit, same = (jc.fit(counts=counts, family=name) for name in ("faddy", "gnb"))  # at a = 0
    assert (fit.status, same.status) == ("boundary", "boundary")
    assert fit.loglik == pytest.approx(same.loglik, abs=1e-6)
