"""Predictions, residuals and simulations: their values, their order, and where there is none."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxcount as jc

pytestmark = pytest.mark.filterwarnings(
    "ignore::jaxcount.FitWarning", "ignore::jaxcount.DroppedRowsWarning"
)


def sample(size=200, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": random.normal(size=size), "t": random.uniform(0.5, 2, size)})
    mean = data["t"] * np.exp(1 + 0.5 * data["x"])
    y = random.negative_binomial(2, 2 / (2 + mean))
    return data.assign(y=y, g=random.choice(list("abc"), size))


@cache
def fit_and_distribution():
    data = sample()
    fit = jc.fit("y ~ x", data, exposure="t")
    intercept, slope, log_alpha = fit.table()["estimate"]
    mean, size = (data["t"] * np.exp(intercept + slope * data["x"])).to_numpy(), np.exp(-log_alpha)
    return data, fit, stats.nbinom(size, size / (size + mean))


def test_each_kind_matches_scipy():
    data, fit, truth = fit_and_distribution()
    for new_data in (None, data):
        assert_allclose(fit.predict(new_data), truth.mean())
        assert_allclose(fit.predict(new_data, "rate"), truth.mean() / data["t"])
        assert_allclose(fit.predict(new_data, "variance"), truth.var())
        assert_allclose(fit.predict(new_data, "zero"), truth.pmf(0))
        assert_allclose(fit.predict(new_data, "probability", k=3), truth.pmf(3))
        for q in (0.01, 0.5, 0.999):
            assert_array_equal(fit.predict(new_data, "quantile", q=q), truth.ppf(q))


def test_quantile_residuals_lie_in_each_counts_step():
    data, fit, truth = fit_and_distribution()
    uniform = stats.norm.cdf(fit.residuals("quantile", seed=3))
    assert ((truth.cdf(data["y"] - 1) < uniform) & (uniform < truth.cdf(data["y"]))).all()
    assert stats.kstest(uniform, "uniform").pvalue > 0.05
    assert_array_equal(fit.residuals("quantile", 3), fit.residuals("quantile", 3))
    assert not np.allclose(fit.residuals("quantile", 3), fit.residuals("quantile", 4))


def test_simulations_follow_the_fitted_distributions():
    _, fit, truth = fit_and_distribution()
    draws = fit.simulate(500, seed=1)
    assert draws.shape == (500, 200)
    assert (
        stats.kstest((draws.mean(0) - truth.mean()) / truth.std() * 500**0.5, "norm").pvalue > 0.01
    )
    assert (draws == 0).mean() == pytest.approx(truth.pmf(0).mean(), abs=0.005)
    assert_array_equal(draws, fit.simulate(500, seed=1))


def test_the_error_of_a_probability_is_the_delta_methods():
    _, fit, _ = fit_and_distribution()

    def zero(b):
        alpha = jnp.exp(b["dispersion"]["Intercept"])
        return (1 + alpha * 2 * jnp.exp(b["count"]["Intercept"] + b["count"]["x"])) ** (-1 / alpha)

    found = fit.predict_interval({"x": [1.0], "t": [2.0]}, "zero")
    assert_allclose(found[["estimate", "std_error"]], fit.delta(zero)[["estimate", "std_error"]])


def test_a_prediction_interval_allows_for_the_error_of_the_mean():
    random = np.random.default_rng(0)
    counts = random.poisson(1e4, (3, 600))
    table = jc.fit_many(counts=counts[:2], family="poisson").predict_interval(interval="prediction")
    table = table[table["row"] == 0]
    assert_allclose(table["conf_high"] - table["conf_low"], 2 * 1.96 * np.sqrt(1.5e4), rtol=0.03)
    assert (
        0.92 < ((table["conf_low"] <= counts[2]) & (counts[2] <= table["conf_high"])).mean() < 0.98
    )


def test_results_line_up_with_the_input():
    data = sample().set_index(np.arange(200)[::-1])
    data.iloc[[3, 50], 0] = np.nan
    fits = jc.fit_many("y ~ x", data, by="g", exposure="t")
    for name, group in data.groupby("g"):
        alone, rows = jc.fit("y ~ x", group, exposure="t"), (data["g"] == name).to_numpy()
        assert_array_equal(np.isnan(alone.predict()), group["x"].isna())
        assert_allclose(fits.predict()[rows], alone.predict(), rtol=1e-6)
        assert_allclose(fits.predict(data)[rows], alone.predict(), rtol=1e-6)
        assert_allclose(fits.residuals("deviance")[rows], alone.residuals("deviance"), atol=1e-6)
        assert_allclose(fits[name].predict(), alone.predict(group.dropna()), rtol=1e-6)
    assert fits.predict({"x": [0.0, 1.0]}, exposure=1).shape == (2, 3)


def test_a_missing_cell_of_a_wide_table_has_no_result():
    data = sample(30)
    counts = np.column_stack([data["y"], data["y"][::-1]]).astype(float)
    exposure = np.column_stack([data["t"], data["t"]])
    counts[4, 0] = exposure[7, 1] = np.nan
    fits = jc.fit_many("~ x", data, "poisson", counts=counts, exposure=exposure)
    for values in (fits.predict(), fits.residuals()):
        assert np.argwhere(np.isnan(values)).tolist() == [[4, 0], [7, 1]]
    assert_allclose(fits.predict()[:, 1], fits[1].predict())


def test_exposure_is_required_and_none_gives_no_counts():
    _, fit, _ = fit_and_distribution()
    with pytest.raises(ValueError, match="exposure"):
        fit.predict({"x": [0.0]})
    new = {"x": [0.0, 0.0, np.nan], "t": [0.0, np.nan, 0.0]}
    assert_array_equal(fit.predict(new)[:2], [0, np.nan])
    assert_array_equal(fit.predict(new, "zero")[:2], [1, np.nan])


def test_a_row_that_needs_an_aliased_term_has_no_prediction():
    data = sample().assign(double=lambda d: 2 * d["x"] + 1)
    fit = jc.fit("y ~ x + double", data, "poisson")
    new = {"x": [0.0, 5.0, 0.0], "double": [1.0, 11.0, 1.1]}
    wanted = jc.fit("y ~ x", data, "poisson").predict(new) * [1, 1, np.nan]
    assert_allclose(fit.predict(new), wanted)
    assert fit.marginal_effects()["estimate"].isna().all()
    quine = jc.fit("Days ~ Age * Lrn", jc.datasets.quine(), "poisson")
    assert np.isnan(quine.predict({"Age": ["F3"] * 2, "Lrn": ["AL", "SL"]})).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("family", ["poisson", "hurdle_poisson"])
def test_an_empty_level_has_a_mean_of_zero_and_no_interval(family):
    data = sample().assign(y=lambda d: d["y"] * (d["g"] != "a"))
    fit = jc.fit("y ~ g", data, family, zero=None if family == "poisson" else "~ g")
    table = fit.predict_interval({"g": ["a", "b"]})
    assert_allclose(table["estimate"], [0, data["y"][data["g"] == "b"].mean()], atol=1e-6)
    assert table["conf_high"].isna().tolist() == [True, False]
    assert np.isfinite(fit.statistics()[["deviance", "pearson_chi2"]]).all(axis=None)


def test_a_row_that_the_data_leave_open_has_no_prediction():
    data = pd.DataFrame({"x": [0, 0, 0, 1, 2], "y": [2, 3, 4, 0, 0]})
    assert_allclose(
        jc.fit("y ~ x", data, "poisson").predict({"x": [0, 3, -1]}), [3, 0, np.nan], atol=1e-6
    )
    data = pd.DataFrame({"a": [0, 0, 1, 0], "b": [0, 0, 0, 1], "y": [2, 4, 0, 0]})
    assert np.isnan(jc.fit("y ~ a + b", data, "poisson").predict({"a": [1], "b": [-1]})[0])
    assert np.isnan(jc.fit(counts=[0, 0, 0], family="poisson").predict()).all()


def test_censored_counts_are_shared_out_and_have_no_plain_residual():
    counts, censored = [0, 1, 1, 2, 4, 1], [False] * 5 + [True]
    fit = jc.fit(counts=counts, censored=censored, family="poisson")
    truth = stats.poisson(fit.predict()[0])
    shares = np.array([0, truth.pmf(1), truth.pmf(2), truth.sf(2)]) / truth.sf(0)
    assert_allclose(fit.frequencies(3)["observed"], shares + np.array([1, 2, 1, 1]))
    assert_array_equal(np.isnan(fit.residuals("pearson")), censored)
    assert fit.residuals("deviance")[-1] == pytest.approx(np.sqrt(-2 * truth.logsf(0)))


def test_huge_counts_cost_no_more_than_small_ones():
    counts = np.random.default_rng(0).poisson(1e11, 300)
    fit = jc.fit(counts=counts, family="poisson")
    table = fit.frequencies()
    assert (len(table), *table.iloc[-1]) == pytest.approx((101, 100, 300, 300))
    (test,) = fit.goodness_of_fit().itertuples()
    assert test.cells > 20 and test.p_value > 0.01
    assert fit.predict(kind="quantile", q=0.9)[0] == pytest.approx(
        counts.mean() + stats.norm.ppf(0.9) * counts.mean() ** 0.5, abs=2
    )


@pytest.mark.parametrize("term", ["x + I(x**2)", "bs(x, df=4)", "cr(x, df=3)", "log(t) + x:g"])
def test_effects_are_averages_of_predictions(term):
    data = sample()
    fit, name = jc.fit(f"y ~ {term}", data, "zip", zero="~ x"), "t" if "(t)" in term else "x"
    inwards = 1e-7 * np.where(data[name] > data[name].median(), -1, 1)
    slopes = (fit.predict(data.assign(**{name: data[name] + inwards})) - fit.predict()) / inwards
    assert fit.marginal_effects(name)["estimate"][0] == pytest.approx(slopes.mean(), rel=1e-4)
    curve = fit.effect_curve(name, 3)
    assert_allclose(curve["value"], np.linspace(data[name].min(), data[name].max(), 3))
    means = [fit.predict(data.assign(**{name: value})).mean() for value in curve["value"]]
    assert_allclose(curve["estimate"], means)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "median"}, "Choose one of"),
        ({"kind": "quantile"}, "q="),
        ({"k": 2}, "k="),
        ({"kind": "probability", "k": 1.5}, "whole number"),
        ({"kind": "quantile", "q": 95}, "between 0 and 1"),
        ({"exposure": 1}, "new_data"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit_and_distribution()[1].predict(**options)


def test_the_log_series_limit_still_predicts():
    counts = np.repeat([1, 2, 3, 40], [30, 3, 1, 1])
    fit = jc.fit(counts=counts, family="truncated_nb")
    assert fit.status == "boundary"
    assert_allclose(fit.predict(), counts.mean(), rtol=1e-5)  # the log-series matches the mean


def test_simulations_of_small_and_huge_counts_side_by_side():
    counts = np.array([[2, 10**9, 0], [4, 10**9, 0]])
    draws = jc.fit_many(counts=counts, family="poisson").simulate(4000)
    assert_allclose(draws.mean(axis=(0, 1)), [3, 1e9, np.nan], rtol=0.03)
    assert_allclose(draws.var(axis=(0, 1)), [3, 1e9, np.nan], rtol=0.06)


@pytest.mark.parametrize("q", [0.001, 0.3, 0.975])
def test_quantiles_far_from_the_gammas(q):
    random = np.random.default_rng(4)
    x = random.uniform(-3, 14, 400)
    y = random.negative_binomial(0.4, 0.4 / (0.4 + np.exp(x))) * (random.random(400) > 0.25)
    fit = jc.fit("y ~ x", {"x": x, "y": y}, "zinb")
    intercept, slope, logit, log_alpha = fit.table()["estimate"]
    size, zero = np.exp(-log_alpha), 1 / (1 + np.exp(-logit))
    drawn = stats.nbinom(size, size / (size + np.exp(intercept + slope * x)))
    wanted = drawn.ppf((q - zero) / (1 - zero)) if q > zero else 0
    assert_array_equal(fit.predict(kind="quantile", q=q), wanted)
