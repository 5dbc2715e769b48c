"""Synthetic inputs of the kinds that break other packages, with their known answers."""

import json

import numpy as np
import pandas as pd
import pytest
from support import DATA

import jaxcount as jc

CASES = json.loads((DATA / "hard" / "cases.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")


def alone(formula, data, **options):
    return jc.fit(formula, data, **options)


def in_a_batch(formula, data, **options):
    groups = [data.head(7).assign(site="short", y=0), data.assign(site="whole")]
    return jc.fit_many(formula, pd.concat(groups, ignore_index=True), by="site", **options)["whole"]


@pytest.mark.parametrize("run", [alone, in_a_batch])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, run):
    data, expect = pd.read_csv(DATA / "hard" / case["file"]), case["expect"]
    options = {key: case[key] for key in ("family", "zero", "exposure", "weights")}
    if expect["status"] == "error":
        with pytest.raises(ValueError, match=expect["error_mentions"]):
            run(case["formula"], data, **options)
        return
    fit = run(case["formula"], data, **options)
    table = fit.table().query("part == 'count'").set_index("term")
    assert fit.status == expect["status"]
    assert fit.loglik == pytest.approx(expect["loglik"], abs=1e-6)
    for term, error in expect["se"].items():
        assert table.estimate[term] == pytest.approx(expect["coef"][term], abs=1e-4 * error)
        assert table.std_error[term] == pytest.approx(error, rel=1e-4)
    assert table.estimate[expect["aliased"]].isna().all()
    assert fit.n_params == len(fit.table()) - len(expect["aliased"])
    assert all(term in fit.message for term in expect["aliased"])
    assert not np.isfinite(table.estimate.drop(list(expect["coef"]))).any()
