import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import DATA

import jaxcount as jc

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")

GLUM = json.loads((DATA / "glum_fits.json").read_text())
ROWS = 120
RANDOM = np.random.default_rng(1)
TABLE = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)), columns=list("xzu"))
TABLE["g"] = np.resize(list("abc"), ROWS)
MEANS = np.exp(1.2 + 0.5 * TABLE.x - 0.3 * TABLE.z)
TABLE["y"] = RANDOM.negative_binomial(3, 3 / (3 + MEANS))
TABLE["inflated"] = TABLE.y * (RANDOM.random(ROWS) > special.expit(TABLE.u - 1))
TABLE["narrow"] = RANDOM.binomial(6, 0.5, ROWS)


def estimates(fit):
    return fit.table().estimate.to_numpy()


@pytest.mark.parametrize("case", GLUM["cases"], ids=lambda case: str(list(case.values())[:-1]))
def test_fits_match_glum(case):
    data = jc.datasets.quine()
    weights = 1 + np.arange(len(data)) % 3 * case.get("weighted", 0)
    strength, bounds = case["alpha"] * weights.sum(), {"count": case.get("bounds", (None, None))}
    if "dispersion" in case:
        bounds["dispersion", "Intercept"] = [np.log(case["dispersion"])] * 2
    penalty = {"lasso": strength * case["l1_ratio"], "ridge": strength * (1 - case["l1_ratio"])}
    fit = jc.fit(GLUM["formula"], data, case["family"], weights=weights, bounds=bounds, **penalty)
    found = fit.table().query("part == 'count'").set_index("term").estimate
    expected = pd.Series(case["coef"])[found.index]
    assert fit.status == "ok"
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert list(found == 0) == list(expected == 0)


def test_a_zinb_lasso_meets_the_optimality_conditions_of_scipys_likelihood():
    fit = jc.fit("inflated ~ x + z + u", TABLE, "zinb", zero="~ x + z + u", lasso=4)
    design, y = np.c_[np.ones(ROWS), TABLE[list("xzu")]], TABLE.inflated

    def loglik(coef):
        mu, pi, size = (
            np.exp(design @ coef[:4]),
            special.expit(design @ coef[4:8]),
            np.exp(-coef[8]),
        )
        return np.log(
            pi * (y == 0) + (1 - pi) * stats.nbinom.pmf(y, size, size / (size + mu))
        ).sum()

    coef, lasso = estimates(fit), np.array([0, 4, 4, 4, 0, 4, 4, 4, 0])
    score = np.array([loglik(coef + h) - loglik(coef - h) for h in 1e-5 * np.eye(9)]) / 2e-5
    assert (fit.status, fit.loglik) == ("ok", pytest.approx(loglik(coef), abs=1e-9))
    assert (coef == 0).any() and (np.abs(score[coef == 0]) < 4).all()
    np.testing.assert_allclose(score[coef != 0], (lasso * np.sign(coef))[coef != 0], atol=1e-6)


@pytest.mark.parametrize("solver", ["newton", "proximal", "lbfgs", "minibatch"])
def test_every_solver_finds_the_ridge_optimum_of_a_wide_design(solver):
    design, y = np.c_[np.ones(30), np.random.default_rng(2).normal(1, 1, (30, 50))], TABLE.y[:30]
    ridge = np.r_[0, np.full(50, 8.0)]
    expected = optimize.root(
        lambda coef: design.T @ (y - np.exp(design @ coef)) - ridge * coef, np.zeros(51), tol=1e-13
    )
    fit = jc.fit(counts=y, design=design, family="poisson", ridge=8, solver=solver)
    assert fit.status == "ok"
    np.testing.assert_allclose(estimates(fit), expected.x, atol=1e-5)
    assert fit.table().std_error.isna().all()


@pytest.mark.parametrize(
    "options", [{"solver": "lbfgs"}, {"solver": "minibatch"}, {"bounds": {"x": (0, 5)}}]
)
def test_without_a_penalty_or_a_binding_bound_the_table_is_the_plain_one(options):
    fit, plain = (jc.fit("y ~ x + z", TABLE, **each) for each in (options, {}))
    pd.testing.assert_frame_equal(fit.table(), plain.table(), rtol=1e-5)


def test_a_binding_bound_gives_the_fit_with_that_offset_and_no_standard_errors():
    fit = jc.fit("y ~ x + z", TABLE, bounds={"x": (None, 0.1)})
    expected = jc.fit("y ~ z", TABLE, offset=0.1 * TABLE.x)
    assert estimates(fit)[1] == 0.1
    np.testing.assert_allclose(np.delete(estimates(fit), 1), estimates(expected), atol=1e-7)
    assert fit.table().std_error.isna().all()
    assert fit.model.regularisation == {"bounds": {"count": {"x": [None, 0.1]}}}
    with pytest.raises(ValueError, match="not valid under a penalty or bounds"):
        fit.drop_one()


@pytest.mark.parametrize("lowest", [-8, -60])
def test_a_bound_stops_separation(lowest):
    data = TABLE.assign(y=TABLE.y * (TABLE.g != "b"))
    fit = jc.fit("y ~ g", data, "poisson", bounds={"g": (lowest, None)})
    assert estimates(fit)[1] == pytest.approx(lowest)


@pytest.mark.parametrize("options", [{"lasso": {"x": 3}}, {"ridge": {"x": 3}, "solver": "lbfgs"}])
def test_each_member_of_a_batch_gets_its_own_fit_and_status(options):
    columns = {"ok": TABLE.y, "boundary": TABLE.narrow, "separation": TABLE.y * (TABLE.g != "b")}
    columns["no_information"] = 0 * TABLE.y
    pieces = {name: TABLE.assign(y=y)[3 * i :] for i, (name, y) in enumerate(columns.items())}
    long = pd.concat(pieces, names=["case"]).reset_index("case")
    fits = jc.fit_many("y ~ x + g", long, by="case", **options)
    assert list(fits.stats().status) == list(fits.stats().dataset)
    for name, piece in pieces.items():
        alone = jc.fit("y ~ x + g", piece, **options)
        np.testing.assert_allclose(estimates(fits[name]), estimates(alone), atol=1e-6)


def test_a_lasso_copes_with_a_year_and_its_square():
    data = TABLE.assign(year=2000.0 + np.arange(ROWS) % 20)
    fit = jc.fit("y ~ x + year + I(year**2)", data, lasso={"x": 1e4})
    assert (fit.status, estimates(fit)[1]) == ("ok", 0)
    assert fit.loglik == pytest.approx(jc.fit("y ~ year + I(year**2)", data).loglik, abs=1e-7)


@pytest.mark.parametrize("solver", ["proximal", "lbfgs", "minibatch"])
def test_a_fit_that_is_cut_short_is_not_ok(solver):
    fit = jc.fit("y ~ x + z", TABLE, ridge=1, solver=solver, solver_options={"max_iter": 0})
    assert fit.status == "not_converged"


def test_minibatch_steps_alone_come_close():
    options = {"batch_size": 20, "epochs": 30, "max_iter": 0}
    fit = jc.fit("y ~ x + z", TABLE, ridge=1, solver="minibatch", solver_options=options)
    exact = jc.fit("y ~ x + z", TABLE, ridge=1)
    np.testing.assert_allclose(estimates(fit), estimates(exact), atol=0.02)


def test_narrower_keys_win_and_the_record_survives_saving(tmp_path):
    lasso = {"g[T.c]": 0, "g": 2, "count": 1, ("zero", "Intercept"): 5}
    fit = jc.fit("y ~ x + g", TABLE, lasso=lasso, ridge=[0, 0, 0, 7])
    fit.save(tmp_path / "fit")
    loaded = jc.load(tmp_path / "fit")
    expected = {"ridge": {"count": {"g[T.c]": 7}}, "lasso": {"count": {"x": 1, "g[T.b]": 2}}}
    assert loaded.model.regularisation == expected
    np.testing.assert_allclose(loaded.predict(TABLE), fit.predict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": -1}, "from 0 up"),
        ({"lasso": np.nan}, "from 0 up"),
        ({"lasso": "big"}, "from 0 up"),
        ({"lasso": [1, 2, 3]}, "each of its 2 column"),
        ({"lasso": {"xx": 1}}, "not a term of the count part"),
        ({"ridge": {("mean", "x"): 1}}, "names the part 'mean'"),
        ({"bounds": (0, 1)}, "must be a dict"),
        ({"bounds": {"x": (1, 0)}}, "in that order"),
        ({"bounds": {"x": 0}}, "in that order"),
        ({"solver": "bfgs"}, "not one of"),
        ({"solver": "lbfgs", "lasso": 1}, "cannot take lasso"),
        ({"solver": "lbfgs", "solver_options": {"epochs": 2}}, "a dict of: max_iter"),
        ({"solver": "minibatch", "solver_options": {"batch_size": 0}}, "whole number"),
        ({"solver": "minibatch", "solver_options": {"learning_rate": -1}}, "positive"),
        ({"lasso": 1, "checkpoint": "folder"}, "Newton solver only"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jc.fit("y ~ x", TABLE, **options)
