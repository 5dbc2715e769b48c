"""Covariances, tests and intervals against their definitions, and on batches and weights."""

from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxcount as jc
from jaxcount.distributions import Distribution
from jaxcount.families import FAMILIES, Family
from jaxcount.inference.expected import row_information
from jaxcount.inference.kernels import scores

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")

METHODS = {
    "table": lambda fit: fit.table(),
    "expected": lambda fit: fit.with_covariance("expected").table(),
    "hc0": lambda fit: fit.with_covariance("hc0").table(),
    "cluster": lambda fit: fit.with_covariance("cluster").table(),
    "ratios": lambda fit: fit.ratios(),
    "contrast": lambda fit: fit.contrast({"x": 1, "g[T.b]": -2}),
    "wald": lambda fit: fit.wald_test(["g", "x"]),
    "drop_one": lambda fit: fit.drop_one(),
    "profile": lambda fit: fit.profile_intervals("x"),
    "statistics": lambda fit: fit.statistics(),
    "frequencies": lambda fit: fit.frequencies(),
    "goodness_of_fit": lambda fit: fit.goodness_of_fit(),
    "zeros": lambda fit: fit.zero_inflation_test(),
    "marginal_effects": lambda fit: fit.marginal_effects(),
    "effect_curve": lambda fit: fit.effect_curve("x", 3),
}


def sample(size=90, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": random.normal(size=size), "g": random.choice(list("abc"), size)})
    y = random.negative_binomial(2, 2 / (2 + np.exp(1 + 0.5 * data["x"])))
    return data.assign(y=y, plot=random.integers(15, size=size), w=random.integers(1, 4, size))


def fit_of(data, **options):
    fit = jc.fit_many if "by" in options else jc.fit
    return fit("y ~ x + g", data, cluster="plot", cov="observed", **options)


def same(found, wanted):
    pd.testing.assert_frame_equal(found.reset_index(drop=True), wanted, rtol=1e-4, atol=1e-6)


@cache
def batch_and_members():
    sites = {"north": sample(70, 1), "empty": sample(9).assign(y=0), "south": sample(85, 2)}
    sites["flat"] = sample(80, 3).assign(y=lambda d: (2 + d["y"] % 3) * (d["g"] != "c"))
    long = pd.concat(sites, names=["site", "row"]).reset_index().sample(frac=1, random_state=0)
    return fit_of(long, by="site"), {name: fit_of(data) for name, data in sites.items()}


@pytest.mark.parametrize("name", METHODS)
def test_a_batch_gives_each_dataset_its_own_answer(name):
    batch, members = batch_and_members()
    assert sorted(batch.stats()["status"]) == ["no_information", "ok", "ok", "separation"]
    table = METHODS[name](batch)
    for site, alone in members.items():
        same(table[table["dataset"] == site].drop(columns="dataset"), METHODS[name](alone))


@pytest.mark.parametrize("name", METHODS)
def test_weights_are_repeated_rows(name):
    data = sample()
    repeated = data.loc[data.index.repeat(data["w"])]
    same(METHODS[name](fit_of(data, weights="w")), METHODS[name](fit_of(repeated)))


@pytest.mark.parametrize("cov", ["expected", "hc0", "cluster"])
def test_an_ill_conditioned_design_keeps_its_digits(cov):
    data = sample().assign(year=lambda d: 1e5 + d["x"])
    raw, centred = (
        jc.fit(f"y ~ {x} + I({x}**2)", data, cov=cov, cluster="plot") for x in ("year", "x")
    )
    assert_allclose(raw.table()["std_error"][2:], centred.table()["std_error"][2:], rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "predictors", "largest"),
    [
        ("nb2", [1.0, 3.0], 5_000),
        ("nb2", [9.0, -8.0], 20_000),
        ("zip", [11.0, 0.5], 70_000),
        ("hurdle_nb", [4.0, -1.0, 1.0], 9_000),
        ("genpoisson", [3.0, -1.0], 45),
        ("gnb", [3.0, -0.5, 0.5], 900),
    ],
)
def test_expected_information_is_the_sum_over_all_counts(name, predictors, largest):
    family, predictors = FAMILIES[name], list(np.array(predictors)[:, None, None])
    log_p, *slopes = scores(family, predictors, np.arange(float(largest)))
    wanted = np.vstack(slopes) * np.exp(log_p) @ np.vstack(slopes).T
    found = row_information(family, predictors)[..., 0, 0]
    assert_allclose(found, wanted, rtol=1e-6, atol=1e-7 * np.diag(wanted).min())


def test_expected_information_under_huge_means():
    log_mu, log_alpha = np.meshgrid([15.0, 27.0], [-30.0, -12.0, 0.0, 2.0])
    found = row_information(FAMILIES["nb2"], [log_mu, log_alpha])[0, 0]
    assert_allclose(found, 1 / (np.exp(-log_mu) + np.exp(log_alpha)), rtol=1e-6)


def test_the_zero_score_test_is_van_den_broeks():
    data = sample()
    fit = jc.fit("y ~ x", data, "poisson")
    zero = np.exp(-fit.predict())
    wanted = ((data["y"] == 0) / zero - 1).sum() / np.sqrt((1 / zero - 1).sum() - data["y"].sum())
    assert fit.zero_inflation_test()["statistic"][0] == pytest.approx(wanted)


def test_the_deviance_of_a_zero_inflated_fit_saturates_both_parts():
    data = sample()
    fit = jc.fit("y ~ x", data, "zip")
    wanted = 2 * (stats.poisson.logpmf(data["y"], data["y"]).sum() - fit.loglik)
    assert fit.statistics()["deviance"][0] == pytest.approx(wanted)


def test_the_profile_of_an_empty_level_has_one_finite_end():
    data = pd.DataFrame({"y": [3, 5, 4, 0, 0, 0], "g": list("aaabbb"), "same": 1.0})
    table = jc.fit("y ~ g + same", data, "poisson").profile_intervals().set_index("term")
    # Given the total, the 12 counts are binomial between the levels.
    high = optimize.brentq(lambda b: 24 * np.log1p(np.exp(b)) - stats.chi2.ppf(0.95, 1), -9, 0)
    assert_allclose(
        table.loc["g[T.b]", ["conf_low", "conf_high"]].astype(float), [-np.inf, high], 1e-5
    )
    assert table.loc["same", ["conf_low", "conf_high"]].isna().all()


def test_small_sample_intervals_are_students_where_counts_are_nearly_normal():
    counts = np.round(np.random.default_rng(0).normal(1e6, 1e4, 6))
    fit = jc.fit(counts=counts)
    wanted = stats.ttest_1samp(counts, 0).confidence_interval()
    margin = fit.table()["conf_high"][0] - fit.table()["estimate"][0]
    assert margin * counts.mean() == pytest.approx((wanted.high - wanted.low) / 2, rel=0.01)
    plain = fit.table(small_sample=False)
    assert_allclose(plain["conf_high"], plain["estimate"] + 1.959964 * plain["std_error"])


@pytest.mark.parametrize(
    ("cov", "options"),
    [("hc0", {}), ("hc0", {"weights": "w"}), ("cluster", {"cluster": "plot"})],
)
def test_resampling_agrees_with_the_sandwich(cov, options):
    data = sample(400).assign(plot=lambda d: d["y"].rank(method="first") // 4)
    fit = jc.fit("y ~ x", data, "poisson", cov=cov, **options)
    table, wald = fit.bootstrap(1999, seed=1), fit.table()
    assert_allclose(table["std_error"], wald["std_error"], rtol=0.1)
    assert (abs(table["conf_low"] - wald["conf_low"]) < 0.4 * wald["std_error"]).all()
    pd.testing.assert_frame_equal(fit.bootstrap(50, seed=1), fit.bootstrap(50, seed=1))
    assert not fit.bootstrap(50, seed=1).equals(fit.bootstrap(50, seed=2))


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x"])
def test_simulating_draws_each_weighted_and_censored_observation(formula):
    data = sample(150).assign(top=lambda d: d["y"] >= 6, y=lambda d: d["y"].clip(upper=6))
    fits = jc.fit_many(formula, data, by=data.index % 2, weights=3 * data["w"], censored="top")
    assert_allclose(
        fits.bootstrap(499, parametric=True)["std_error"], fits.table()["std_error"], 0.15
    )


def test_a_replicate_without_the_reference_level_is_left_out():
    data = pd.DataFrame({"y": [90] + [4, 6] * 15, "g": ["a"] + ["b", "b", "c"] * 10})
    table = jc.fit("y ~ g", data, "poisson").bootstrap(400)
    assert_allclose(table["replicates"], 400 * (1 - np.exp(-1)), rtol=0.12)
    assert table["conf_low"][0] == pytest.approx(np.log(90))


def test_the_bootstrap_likelihood_ratio_agrees_with_the_mixture():
    counts = np.random.default_rng(0).negative_binomial(25, 25 / 29, (300, 4))
    poisson, nb2 = (jc.fit_many(counts=counts, family=name) for name in ("poisson", "nb2"))
    found, wanted = nb2.bootstrap_lr_test(poisson, 999), nb2.lr_test(poisson)
    assert (wanted["statistic"] > 0).all()
    assert_allclose(found["p_value"], wanted["p_value"], atol=0.04)


def test_functions_of_infinite_and_aliased_coefficients():
    data = sample().assign(y=lambda d: d["y"] * (d["g"] != "a"), same=1.0)
    fit, rest = jc.fit("y ~ g + same", data), jc.fit("y ~ g", data[data["g"] != "a"])
    columns = ["estimate", "std_error"]
    wanted = rest.table()[columns].iloc[1]
    assert_allclose(fit.contrast({"g[T.c]": 1, "g[T.b]": -1})[columns].iloc[0], wanted, 1e-5)
    table = fit.delta(
        lambda b: {
            "difference": b["count"]["g[T.c]"] - b["count"]["g[T.b]"],
            "infinite": 2 * b["count"]["Intercept"],
            "aliased": b["count"]["same"] + b["dispersion"]["Intercept"],
        }
    )
    assert_allclose(table[columns], [wanted, [-np.inf, np.nan], [np.nan, np.nan]], 1e-5)
    assert np.isnan(fit.wald_test("g")["statistic"][0])
    assert np.isfinite(fit.covariance().to_numpy()).sum() == 1


def test_too_few_clusters_give_no_joint_test():
    fit = jc.fit("y ~ x + g", sample(), "poisson", cluster=np.arange(90) % 3)
    assert np.isfinite(fit.wald_test("g")["p_value"][0])
    assert np.isnan(fit.wald_test(["x", "g"])["p_value"][0])
    with pytest.warns(UserWarning, match="independent"):
        fit.drop_one()


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"ridge": 1.0}, lambda fit: fit.with_covariance("hc0"), "penalty"),
        ({"ridge": 1.0}, lambda fit: fit.profile_intervals(), "penalty"),
        ({"ridge": 1.0}, lambda fit: fit.bootstrap(), "penalty"),
        ({"family": "quasipoisson"}, lambda fit: fit.simulate(), "distribution"),
        ({"censored": np.arange(90) < 9}, lambda fit: fit.with_covariance("expected"), "censored"),
        ({"censored": np.arange(90) < 9}, lambda fit: fit.bootstrap(parametric=True), "one bound"),
        ({"weights": np.full(90, 1.5)}, lambda fit: fit.bootstrap(parametric=True), "whole"),
        ({}, lambda fit: fit.dispersion_test(), "Poisson"),
        ({}, lambda fit: fit.contrast({"gg": 1}), "no term 'gg'"),
        ({}, lambda fit: fit.contrast({"g": 1}), r"g\[T.b\]"),
        ({}, lambda fit: fit.effect_curve("z"), "no variable 'z'"),
        ({}, lambda fit: fit.table(level=95), "between 0 and 1"),
    ],
)
def test_what_is_not_valid_is_refused(options, call, message):
    fit = jc.fit("y ~ x + g", sample(), **options)
    with pytest.raises(ValueError, match=message):
        call(fit)


def test_a_users_own_family_gets_the_same_inference():
    class Geometric(Distribution):
        log_mu: jax.Array

        def log_kernel(self, n):
            return n * self.log_mu - (n + 1) * jax.nn.softplus(self.log_mu)

    family = Family("geometric", ("count",), Geometric, FAMILIES["poisson"].starts)
    data = sample()
    fit = jc.fit("y ~ x", data, family, cov="expected")
    design = np.column_stack([np.ones(len(data)), data["x"]])
    mean, y = np.exp(design @ fit.table()["estimate"]), data["y"]
    assert_allclose(fit.predict(), mean, rtol=1e-6)
    assert_allclose(fit.covariance(), np.linalg.inv(design.T * (mean / (1 + mean)) @ design), 1e-6)
    saturated = stats.geom.logpmf(y + 1, 1 / (1 + y)).sum()
    assert (fit.residuals("deviance") ** 2).sum() == pytest.approx(2 * (saturated - fit.loglik))


def test_a_profile_that_levels_off_at_the_log_series_has_no_upper_end():
    counts = np.repeat([1, 2, 3, 4, 6], [14, 6, 3, 1, 1])
    fit = jc.fit(counts=counts, family="truncated_nb")
    log_series = -optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(counts, p).sum(), bounds=(0.01, 0.99)
    ).fun
    assert fit.status == "ok" and 2 * (fit.loglik - log_series) < stats.chi2.ppf(0.95, 1)
    assert fit.profile_intervals()["conf_high"][1] == np.inf


@pytest.mark.parametrize("name", ["nb2", "zinb", "genpoisson"])
def test_expected_information_of_many_rows_is_that_of_each_alone(name):
    family, count = FAMILIES[name], np.random.default_rng(0).normal(1, 1, (2, 1500))
    others = [np.array([[-0.5], [0.4]])] * (len(family.parts) - 1)
    found = row_information(family, [count, *others])[..., ::100]
    alone = row_information(family, [count[:, ::100], *others])
    spread = np.sqrt(np.einsum("iibr->ibr", alone))
    assert (np.abs(found - alone) < 1e-6 * spread * spread[:, None]).all()


def test_one_cluster_gives_no_standard_errors_and_says_so():
    data = {"y": [1, 2, 3, 7, 2, 4, 0, 5], "site": list("aaaabbbb"), "plot": list("ppppqqrr")}
    with pytest.raises(ValueError, match="one cluster"):
        jc.fit_many("y ~ 1", data, "poisson", by="site", cluster="site")
    fits = jc.fit_many("y ~ 1", data, "poisson", by="site", cluster="plot")
    assert list(fits.stats().status) == ["no_information", "ok"]
    table = fits.with_covariance("observed").table()
    np.testing.assert_allclose(table.estimate, np.log([13 / 4, 11 / 4]))
    np.testing.assert_allclose(table.std_error, np.array([13, 11]) ** -0.5, rtol=1e-6)
