"""Fits and tests from R. Those on the bundled datasets always run."""

import json
from functools import cache

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import DATA, REFERENCE, needs_reference

import jaxcount as jc

RECORDS = json.loads((DATA / "r_fits_and_tests.json").read_text())
if REFERENCE.is_dir():
    RECORDS = json.loads((REFERENCE / "real" / "tests.json").read_text())
    RECORDS["fits"] = json.loads((REFERENCE / "real" / "fits.json").read_text())
FITS = {record["name"]: record for record in RECORDS["fits"]}


def each(kind):
    names = [x.get("name") or x.get("fit") or x.get("fit1") or x["null"] for x in RECORDS[kind]]
    return pytest.mark.parametrize("record", RECORDS[kind], ids=names)


@cache
def load(file):
    name = file.removesuffix(".csv")
    bundled = name in jc.datasets.NAMES
    return jc.datasets.load(name) if bundled else pd.read_csv(REFERENCE / "real" / file)


@cache
def fitted(name, **options):
    record = FITS[name]
    given = {key: record[key] for key in ("family", "zero", "dispersion", "exposure")}
    return jc.fit(record["formula"], load(record["file"]), **given, **options)


def check(table, column, expected, **tolerance):
    """Against {part: {term: value}}, where null stands for no finite value."""
    found = table.set_index(["part", "term"])[column]
    wanted = {(part, term): x for part in expected for term, x in expected[part].items()}
    values = found[list(wanted)].to_numpy()
    values = np.where(np.isfinite(values), values, np.nan)
    assert_allclose(values, np.array(list(wanted.values()), float), **tolerance)


@needs_reference
def test_every_fit_and_kind_of_record_is_covered():
    assert len(FITS) == 38
    assert RECORDS.keys() == json.loads((DATA / "r_fits_and_tests.json").read_text()).keys()


@each("fits")
def test_fit(record):
    fit = fitted(record["name"])
    assert fit.status == ("boundary" if record.get("boundary") else "ok")
    assert (fit.nobs, fit.n_params) == (record["nobs"], record["n_params"])
    criteria = np.array([record[name] for name in ("loglik", "aic", "bic")], float)
    assert_allclose([fit.loglik, fit.aic, fit.bic], criteria, atol=1e-6, rtol=0)
    assert len(fit.table()) == sum(map(len, record["coef"].values()))
    check(fit.table(), "estimate", record["coef"], atol=1e-5, rtol=0)
    assert_allclose(fit.predict()[:5], record["mean_head"], rtol=1e-5)
    assert_allclose(fit.predict(load(record["file"])[:5]), record["mean_head"], rtol=1e-5)
    statistics = fit.statistics().iloc[0]
    for name in ("deviance", "pearson_chi2", "scale"):
        if record.get(name) is not None:
            assert statistics[name] == pytest.approx(record[name], rel=1e-6)
    for cov in ("observed", "expected", "hc0", "cluster"):
        if record.get(f"se_{cov}"):
            cluster = record["cluster"]["column"] if cov == "cluster" else None
            table = fitted(record["name"], cov=cov, cluster=cluster).table()
            check(table, "std_error", record[f"se_{cov}"], rtol=1e-4)


@each("boundary_lr")
def test_boundary_likelihood_ratio(record):
    (test,) = fitted(record["alternative"]).lr_test(fitted(record["null"])).itertuples()
    assert test.statistic == pytest.approx(record["statistic"], abs=2e-6)
    assert test.p_value == pytest.approx(record["pvalue"], rel=1e-5, abs=0)


@each("cameron_trivedi")
def test_dispersion(record):
    test = fitted(record["fit"]).dispersion_test().iloc[int(record["trafo"] == 2)]
    found = test["alpha"] + (record["trafo"] is None), test["statistic"], test["p_value"]
    assert_allclose(found, [record[name] for name in ("estimate", "statistic", "pvalue")], 1e-5)


@each("vuong")
@pytest.mark.filterwarnings("ignore:These .* are nested")
def test_vuong(record):
    table = fitted(record["fit1"]).vuong(fitted(record["fit2"]))
    assert_allclose(table["statistic"], list(record["statistic"].values()), atol=1e-5)
    assert_allclose(table["p_value"], list(record["pvalue_one_sided"].values()), rtol=1e-4)


@each("contrast")
def test_contrast(record):
    fit, named = fitted(record["fit"]), {record["label"]: record["weights"]}
    plain, ratio = (fit.contrast(named, exponentiate).iloc[0] for exponentiate in (False, True))
    assert plain["contrast"] == record["label"]
    assert_allclose(
        [*plain["estimate":"p_value"], ratio["estimate"], ratio["conf_low"], ratio["conf_high"]],
        [
            *map(record.get, ("estimate", "se", "z", "pvalue", "rate_ratio")),
            *record["rate_ratio_ci"],
        ],
        rtol=1e-5,
    )


@each("profile_ci")
def test_profile_intervals(record):
    table = fitted(record["fit"]).profile_intervals(level=record["level"])
    for side, column in enumerate(("conf_low", "conf_high")):
        ends = {part: {x: ci[side] for x, ci in own.items()} for part, own in record["ci"].items()}
        check(table, column, ends, atol=1e-5, rtol=0)


@each("average_marginal_effects")
def test_marginal_effects(record):
    table = fitted(record["fit"]).marginal_effects()
    assert list(table["term"]) == list(record["effects"])
    assert_allclose(
        table["estimate"], [x["estimate"] for x in record["effects"].values()], atol=1e-5
    )
    assert_allclose(table["std_error"], [x["se"] for x in record["effects"].values()], rtol=1e-4)


@each("titanic_worked_example")
def test_alpha_of_the_titanic(record):
    for cov in ("observed", "expected"):
        fit = fitted(record["fit"], cov=cov)
        wanted = record["alpha"], record["se_alpha"][f"{cov}_information"]
        by_delta = fit.delta(lambda b: jnp.exp(b["dispersion"]["Intercept"]))
        for table in (fit.parameters(), by_delta):
            assert_allclose(table.loc[0, ["estimate", "std_error"]].astype(float), wanted, 1e-5)
    check(fit.table(), "std_error", record["se_expected"], rtol=1e-5)


DIAGNOSTICS = json.loads((DATA / "r_diagnostics.json").read_text())


@pytest.mark.parametrize("name", ["insurance_poisson", "insurance_quasipoisson", "quine_nb2"])
def test_residuals_influence_and_errors_of_the_mean(name):
    fit = fitted(name, cov="expected")
    found = fit.influence().assign(
        pearson=fit.residuals("pearson"),
        deviance=fit.residuals("deviance"),
        std_error=fit.predict_interval()["std_error"],
    )
    for column, wanted in DIAGNOSTICS[fit.family].items():
        assert_allclose(found[column][:8], wanted, rtol=1e-5, err_msg=column)


def test_drop_one_and_joint_wald():
    fit = fitted("insurance_poisson")
    wanted = pd.DataFrame(DIAGNOSTICS["drop_one"]).set_index("_row")
    found = fit.drop_one().set_index("term")[["df", "statistic", "p_value"]]
    assert_allclose(found.loc[wanted.index], wanted, rtol=1e-6)
    scaled = fitted("insurance_quasipoisson", scale="deviance").drop_one()
    wanted = pd.DataFrame(DIAGNOSTICS["drop_one_f"]).set_index("_row")
    assert_allclose(scaled[["statistic", "p_value"]], wanted, rtol=1e-6)
    levels = [f"District[T.D{i}]" for i in (2, 3, 4)]
    redundant = {"D2 - D3": {levels[0]: 1, levels[1]: -1}} | {x: {x: 2} for x in levels}
    for terms in ("District", ("count", "District"), levels, redundant, np.eye(10)[1:4]):
        (test,) = fit.wald_test(terms).itertuples()
        assert (test.statistic, test.df) == pytest.approx((DIAGNOSTICS["wald_district"], 3))


def test_zero_inflated_residuals_and_frequencies():
    fit = fitted("salamanders_zip")
    assert_allclose(fit.residuals("pearson")[:8], DIAGNOSTICS["zip_pearson"], rtol=1e-5)
    assert_allclose(fit.frequencies()["expected"][:5], DIAGNOSTICS["zip_frequencies"], rtol=1e-5)
