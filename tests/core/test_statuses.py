"""Boundaries, separation and extremes, against closed forms and simpler models."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import jaxcount as jc

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x = random.normal(size=90)
    counts = random.negative_binomial(3, 3 / (3 + np.exp(1.5 + 0.4 * x)))
    return pd.DataFrame({"x": x, "g": np.repeat(list("abc"), 30), "y": counts})


def terms(fit, part="count"):
    return fit.table().query("part == @part").set_index("term")


@pytest.mark.parametrize("family", ["poisson", "nb2", "nb1", "zinb"])
@pytest.mark.parametrize("scale", [1, 10**6])
@pytest.mark.parametrize(
    ("level", "infinite"),
    [("b", {"g[T.b]": -1}), ("a", {"Intercept": -1, "g[T.b]": 1, "g[T.c]": 1})],
)
def test_a_level_of_zeros_leaves_the_fit_of_the_rest(data, family, scale, level, infinite):
    data["y"] = np.where(data.g == level, 0, (data.y + 1) * scale)
    fit = jc.fit("y ~ x + g", data, family)
    rest = jc.fit("y ~ x + g", data[data.g != level], family)
    assert fit.status == "separation"
    assert fit.loglik == pytest.approx(rest.loglik, abs=1e-5)
    for term, sign in infinite.items():
        assert terms(fit).estimate[term] == sign * np.inf
        assert term in fit.message
    np.testing.assert_allclose(
        terms(fit).loc["x"][1:3].astype(float), terms(rest).loc["x"][1:3].astype(float), 1e-5
    )


def test_a_slope_within_a_level_of_zeros_is_undetermined(data):
    fit = jc.fit("y ~ x * g", data.assign(y=data.y * (data.g != "b")), "poisson")
    assert np.isnan(terms(fit).estimate["x:g[T.b]"])
    assert np.isfinite(terms(fit).std_error["x:g[T.c]"])


def test_a_hurdle_level_whose_positives_are_all_one(data):
    data["y"] = np.where(data.g == "c", np.arange(90) % 2, data.y)
    fit = jc.fit("y ~ g", data, "hurdle_poisson")
    assert fit.status == "separation"
    assert terms(fit).estimate["g[T.c]"] == -np.inf
    assert terms(fit, "zero").estimate.item() == pytest.approx(
        np.log((data.y == 0).sum() / (data.y > 0).sum())
    )


def test_separation_by_a_continuous_covariate(data):
    fit = jc.fit(
        "y ~ 1", data.assign(y=(data.y + 1) * (data.x < 0.5)), "hurdle_poisson", zero="~ x"
    )
    positives = jc.fit(counts=data.y[data.x < 0.5] + 1, family="truncated_poisson")
    assert fit.status == "separation"
    assert terms(fit, "zero").estimate["x"] == np.inf
    assert fit.loglik == pytest.approx(positives.loglik, abs=1e-6)


def test_the_log_series_limit():
    counts = np.array([1] * 60 + [2] * 8 + [3, 4, 7, 15, 40])
    best = optimize.minimize_scalar(lambda p: -stats.logser.logpmf(counts, p).sum(), bounds=(0, 1))
    fit = jc.fit(counts=counts, family="truncated_nb")
    assert fit.status == "boundary"
    assert "alpha = infinity" in fit.message
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)


def test_the_gnb_without_zeros_ends_at_one_plus_a_poisson():
    counts = np.array([3, 4, 4, 5, 5, 5, 6, 6, 7])
    fit = jc.fit(counts=counts, family="gnb")
    assert fit.status == "boundary"
    assert fit.parameters().set_index("parameter").estimate[["lambda0", "a"]].tolist() == [
        np.inf,
        0,
    ]
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(counts - 1, 4).sum(), abs=1e-6)


def test_a_tiny_dispersion_under_huge_means_is_not_a_boundary():
    random = np.random.default_rng(1)
    counts = random.poisson(1e12 * random.gamma(1e10, 1e-10, 200))
    fit = jc.fit(counts=counts, family="nb2")
    alpha = (counts.var() - counts.mean()) / counts.mean() ** 2  # the MLE, as the law is normal
    assert fit.status == "ok"
    assert terms(fit, "dispersion").estimate.item() == pytest.approx(np.log(alpha), abs=1e-3)


def test_groups_twelve_orders_of_magnitude_apart(data):
    data["y"] = np.where(data.g == "a", data.y, np.random.default_rng(2).poisson(1e12, 90))
    intercept = terms(jc.fit("y ~ g", data, "poisson")).loc["Intercept"]
    assert intercept.estimate == pytest.approx(np.log(data.y[:30].mean()), abs=1e-6)
    assert intercept.std_error == pytest.approx(data.y[:30].sum() ** -0.5, rel=1e-3)


@pytest.mark.parametrize("family", ["poisson", "nb2", "nb1"])
def test_one_huge_outlier_leaves_the_mean_the_mean(data, family):
    data.loc[5, "y"] = 10**12
    fit = jc.fit("y ~ 1", data, family)
    assert fit.status == "ok"
    assert terms(fit).estimate.item() == pytest.approx(np.log(data.y.mean()))


def test_a_raw_year_and_its_powers_fit_as_well_as_centred_ones(data):
    data["year"] = 1990.0 + np.arange(90) % 30
    raw = jc.fit("y ~ year + I(year**2) + I(year**3)", data)
    centred = jc.fit("y ~ year + I(year**2) + I(year**3)", data.assign(year=data.year - 2005))
    assert raw.n_params == 5
    assert raw.loglik == pytest.approx(centred.loglik, abs=1e-6)
    assert terms(raw).std_error.iloc[-1] == pytest.approx(terms(centred).std_error.iloc[-1], 1e-5)


def test_each_dataset_has_its_own_aliases(data):
    data["z"] = np.where(data.g == "a", 2 * data.x, data.x**2)
    fits = jc.fit_many("y ~ x + z", data, by="g", family="poisson")
    assert fits.stats().n_params.tolist() == [2, 3, 3]
    assert fits["a"].loglik == pytest.approx(jc.fit("y ~ x", data[:30], "poisson").loglik)


def test_too_few_rows(data):
    assert jc.fit(counts=[3], family="poisson").table().std_error.item() == pytest.approx(3**-0.5)
    assert jc.fit(counts=[3], family="nb2").status == "no_information"
    assert jc.fit("y ~ x + I(x**2)", data[:2], "poisson").status == "no_information"


def test_the_generalized_poisson_at_the_edge_of_its_support():
    # Zeros and ones push 1 to the end of the support, where P(0) = exp(-theta) and P(1) = theta.
    fit = jc.fit(counts=[0] * 9 + [1] * 3, family="genpoisson")
    assert fit.status == "boundary"
    assert fit.loglik == pytest.approx(3 * np.log(1 / 3) - 3, abs=1e-5)


def test_a_climb_that_is_cut_short_says_so(data, monkeypatch):
    monkeypatch.setattr("jaxcount.core.newton.MAX_PASSES", 2)
    fit = jc.fit("y ~ x", data)
    assert fit.status == "not_converged"
    assert fit.table().std_error.isna().all()


def test_a_batch_warns_once(data):
    counts = np.column_stack([data.y, 0 * data.y, 0 * data.y, data.y * (data.g != "b")])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fits = jc.fit_many("~ g", data, counts=counts)
    assert fits.stats().status.tolist() == ["ok", "no_information", "no_information", "separation"]
    assert [warning.category for warning in caught] == [jc.FitWarning]
    assert "no_information in 2 of 4" in str(caught[0].message)


@pytest.mark.parametrize(("seed", "row"), [(0, 394), (3, 383)])
def test_a_dispersion_that_ran_to_zero_too_early_comes_back(seed, row):
    """With a lone count, alpha's slope at 0 turns only once the mean has settled."""
    random = np.random.default_rng(seed)
    depth, group = np.sort(random.normal(0, 0.5, 400)), random.integers(4, size=400)
    design = np.column_stack([np.ones(400), depth, group[:, None] == [1, 2, 3]])
    counts, own = np.arange(400) == row, group == group[row]

    def cost(theta):
        mean, size = np.exp(theta[0] + theta[1] * depth[own]), np.exp(-theta[2])
        return -stats.nbinom.logpmf(counts[own], size, size / (size + mean)).sum()

    best = -optimize.minimize(cost, [-6, 3, 0], method="Nelder-Mead", tol=1e-9).fun
    assert jc.fit(counts=counts, design=design, offset=depth).loglik == pytest.approx(
        best, abs=1e-6
    )


def test_a_quasi_likelihood_with_no_rows_left_for_its_scale():
    data = {"y": [2, 5], "x": [0, 1]}
    assert jc.fit("y ~ x", data, "poisson").status == "ok"
    assert jc.fit("y ~ x", data, "quasipoisson").status == "no_information"
    light = jc.fit(counts=[2, 5, 1, 3], weights=[0.2] * 4, family="quasipoisson")
    assert light.status == "no_information"


def test_the_gnb_finds_the_maximum_at_which_one_group_has_no_wait():
    counts, group = [4, 3, 3, 14, 2, 1, 7, 9, 19, 6], [0, 1, 0, 2, 1, 2, 0, 2, 0, 0]
    fit = jc.fit("y ~ C(g)", {"y": counts, "g": group}, "gnb", zero="~ C(g)")

    def cost(theta):
        lambda1, lambda0, a = np.exp(theta[:3]), [1e7, *np.exp(theta[3:5])], np.exp(theta[5])
        rates = np.column_stack([lambda0, lambda1[:, None] + a * np.arange(20)])
        chances = [linalg.expm(np.diag(each[:-1], 1) - np.diag(each))[0] for each in rates]
        return -np.log(np.array(chances)[group, counts]).sum()

    best = optimize.minimize(cost, [1.2, 0.4, 1.9, 1.9, 1, 0.1], method="Nelder-Mead", tol=1e-7)
    assert (fit.status, fit.loglik) == ("separation", pytest.approx(-best.fun, abs=1e-5))
