"""The paper's Macoma analysis, and which families nest."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import DATA

import jaxcount as jc

MACOMA = json.loads((DATA / "macoma_fits.json").read_text())
NAMES = {"poisson": "PO", "nb2": "NB", "zip": "ZIP", "zinb": "ZINB", "gnb": "GNB"}

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")


@cache
def macoma(tail):
    censored = "censored" if tail == "censored" else None
    return jc.compare("count ~ 1", jc.datasets.macoma(tail), weights="frequency", censored=censored)


def pairs(comparison):
    return comparison.tests().set_index(["null", "alternative"])


@pytest.mark.parametrize("tail", ["reconstructed", "censored"])
def test_macoma_fits_and_frequencies(tail):
    wanted = MACOMA["censored"] if tail == "censored" else MACOMA["reconstructed_tail"]["fits"]
    table, frequencies = macoma(tail).table().set_index("family"), macoma(tail).frequencies(12)
    for family, name in NAMES.items():
        for column in ("loglik", "aic", "bic"):
            assert table.loc[family, column] == pytest.approx(wanted[name][column], abs=1e-6)
        own = frequencies[frequencies["family"] == family]
        assert list(own["observed"]) == [9, 2, 1, 2, 1, 1, 0, 4, 1, 4, 1, 3, 11]
        assert_allclose(own["expected"], wanted[name]["expected"], atol=1e-4)
    support = np.exp(-np.array([wanted[name]["aic"] for name in NAMES.values()]) / 2)
    assert_allclose(table["aic_weight"], support / support.sum(), rtol=1e-5)
    assert macoma(tail).best() == "gnb"


def test_macoma_as_in_the_paper():
    comparison = macoma("reconstructed")
    assert list(comparison.table()["aic"].round(2)) == [386.08, 252.25, 273.21, 241.49, 238.75]
    logs = comparison["gnb"].parameters().set_index("parameter").loc[["l0", "la", "lb"]]
    assert_allclose(logs["estimate"], [0.4007, -0.8068, 3.306], atol=5e-4)
    assert_allclose(logs["std_error"], [0.193, 0.969, 1.180], atol=5e-4)
    assert pairs(comparison).loc[("nb2", "gnb"), "p_value"] == pytest.approx(8.2e-5, abs=5e-7)


def test_censored_macoma_ends_at_a_zero():
    comparison, wanted = macoma("censored"), MACOMA["censored"]["GNB"]
    table = comparison["gnb"].table()
    assert comparison["gnb"].status == "boundary"
    assert_allclose(
        table["estimate"], [wanted["estimate"][1], -wanted["estimate"][0], -np.inf], 1e-5
    )
    assert_allclose(table["std_error"], [*wanted["se"][::-1], np.nan], rtol=1e-4)
    p_value = pairs(comparison).loc[("nb2", "gnb"), "p_value"]
    assert p_value == pytest.approx(wanted["lrt_p_vs_nb_chi2_1"], rel=1e-5)


def test_a_profile_bounds_a_parameter_that_is_at_its_limit():
    wanted = MACOMA["censored"]["GNB"]
    fall = wanted["loglik"] - wanted["profile_loglik_by_a"]["1.0"]
    level = stats.chi2.cdf(2 * fall, 1)
    table = macoma("censored")["gnb"].profile_intervals(("dispersion", "Intercept"), level)
    assert_allclose(table[["conf_low", "conf_high"]].iloc[0], [-np.inf, np.log(1.0)], atol=1e-4)


def test_goodness_of_fit_pools_sparse_cells():
    expected = np.add.reduceat(MACOMA["censored"]["GNB"]["expected"], [0, 1, 5, 8, 11])
    wanted = stats.chisquare([9, 6, 5, 6, 14], expected, ddof=3)
    (test,) = macoma("censored")["gnb"].goodness_of_fit().itertuples()
    assert (test.statistic, test.p_value, test.cells) == pytest.approx((*wanted, 5), rel=1e-4)
    assert test.p_value_high == pytest.approx(stats.chi2.sf(wanted.statistic, 4), rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "others", "exposure", "nested"),
    [
        ("y ~ 1", "~ 1", None, {"poisson", "nb2"}),
        ("y ~ 1", "~ 1", "same", {"poisson", "nb2"}),
        ("y ~ 1", "~ 1", "time", {"poisson"}),
        ("y ~ g", "~ 1", None, set()),
        ("y ~ g", "~ g", None, {"poisson", "nb2"}),
        ("y ~ x", "~ x", None, {"poisson"}),
    ],
)
def test_the_gnb_is_tested_only_where_it_nests(formula, others, exposure, nested):
    random = np.random.default_rng(1)
    data = pd.DataFrame({"y": random.negative_binomial(2, 0.4, 60), "x": random.normal(size=60)})
    data = data.assign(g=list("abc") * 20, same=2.5, time=random.uniform(1, 2, 60))
    families = ["poisson", "nb2", "gnb"]
    comparison = jc.compare(
        formula, data, families, zero=others, dispersion=others, exposure=exposure
    )
    tests = comparison.tests()
    assert set(tests["null"][tests["alternative"] == "gnb"]) == nested
    assert (tests["statistic"] >= 0).all()


def test_only_a_limit_takes_the_mixture():
    families = ["poisson", "nb2", "genpoisson", "quasipoisson"]
    comparison = jc.compare("count ~ mined", jc.datasets.salamanders()[:80], families)
    tests = pairs(comparison).loc["poisson"]
    assert list(tests.index) == ["nb2", "genpoisson"]
    assert_allclose(tests["p_value"], stats.chi2.sf(tests["statistic"], 1) * [0.5, 1])
    assert comparison.table()["aic_weight"].isna().tolist() == [False, False, False, True]


def test_a_batch_is_grouped_by_dataset_and_a_failure_has_no_weight():
    random = np.random.default_rng(2)
    counts = pd.DataFrame({"z": random.poisson(3, 50), "empty": 0, "a": random.geometric(0.2, 50)})
    comparison = jc.compare(counts=counts, families=["nb2", "poisson"])
    table = comparison.table()
    assert list(table["dataset"]) == ["z", "z", "empty", "empty", "a", "a"]
    assert table["aic_weight"].isna().tolist() == [False, False, True, True, False, False]
    assert comparison.best("bic").to_dict() == {"z": "poisson", "empty": None, "a": "nb2"}
    alone = jc.compare(counts=counts["a"], families=["nb2", "poisson"])
    for method in ("table", "tests", "frequencies"):
        own = getattr(comparison, method)().query("dataset == 'a'").drop(columns="dataset")
        pd.testing.assert_frame_equal(own.reset_index(drop=True), getattr(alone, method)())
    assert "no_information" in comparison.summary()


def test_fits_that_cannot_be_compared_are_refused():
    data = jc.datasets.quine()
    fit = jc.fit("Days ~ Eth", data, "poisson")
    for method in (fit.lr_test, fit.vuong, fit.bootstrap_lr_test):
        with pytest.raises(ValueError, match="same rows"):
            method(jc.fit("Days ~ Eth", data[1:], "nb2"))
    for formula, options in (("Days ~ Age", {}), ("Days ~ Eth + Sex", {"offset": data.index / 99})):
        with pytest.raises(ValueError, match="special case"):
            fit.lr_test(jc.fit(formula, data, "poisson", **options))
    with pytest.warns(UserWarning, match="nested"):
        fit.vuong(jc.fit("Days ~ Eth", data, "nb2"))
