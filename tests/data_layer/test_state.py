"""Problems saved without pickle."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

from jaxcount import datasets
from jaxcount.data import Problem, prepare

DATA = datasets.salamanders().rename(columns={"mined": "class"})
DATA["day"] = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(DATA["sample"], "D")
RIGHT = "bs(cover, df=4) + C(class, Treatment('yes'))*scale(DOP) + cr(Wtemp, df=3) + C(sample)"
TABLE = np.random.default_rng(0).poisson(0.5, (len(DATA), 3))


def saved(problem):
    description, arrays = problem.to_state()
    file = io.BytesIO()
    np.savez(file, **arrays)
    file.seek(0)
    return json.loads(json.dumps(description)), dict(np.load(file, allow_pickle=False))


@pytest.mark.parametrize(
    "keywords",
    [
        {"formula": f"count ~ {RIGHT}", "zero": "spp + C(day)", "exposure": "sample"},
        {"formula": f"count ~ {RIGHT}", "by": "spp", "cluster": "site"},
        {"formula": "count ~ site + I(DOP - np.mean(DOP))", "by": ["class", "day"]},
        {"formula": "~ poly(cover, 2) + offset(DOY)", "counts": sparse.csr_array(TABLE)},
        {"formula": "~ .", "counts": TABLE, "data": DATA[["spp", "DOP"]]},
    ],
)
def test_a_round_trip_changes_nothing(keywords):
    whole = prepare(**{"data": DATA} | keywords, many=None)
    for problem in (whole, whole.select([len(whole) - 1])):
        everyone = np.arange(len(problem))
        new_data = DATA.iloc[problem.rows([0])[0, :20]]
        for again in (Problem.from_state(*saved(problem)), pickle.loads(pickle.dumps(problem))):
            assert list(again.names) == list(problem.names)
            assert (again.terms, again.formulas) == (problem.terms, problem.formulas)
            assert again.fingerprint() == problem.fingerprint()
            assert again.same_rows(problem)
            assert_equal(again.observations(everyone), problem.observations(everyone))
            assert_equal(
                again.new_observations(new_data, everyone),
                problem.new_observations(new_data, everyone),
            )


def test_a_saved_selection_holds_only_its_own_rows():
    _, arrays = saved(prepare("count ~ cover", DATA, by="spp", many=True).select([2]))
    assert max(array.size for array in arrays.values()) == 92


def test_the_fingerprint_follows_the_content():
    def fingerprint(counts, **keywords):
        return prepare(counts=counts, many=True, **keywords).fingerprint()

    changed = TABLE.copy()
    changed[-1, -1] += 1
    assert fingerprint(TABLE) == fingerprint(np.asfortranarray(TABLE, float))
    assert len({fingerprint(TABLE), fingerprint(changed), fingerprint(TABLE, exposure=2)}) == 3
    assert not prepare(counts=TABLE, many=True).same_rows(prepare(counts=changed, many=True))


@pytest.mark.parametrize(
    "factor",
    [
        "np.save(PATH, x)",
        "I(x.to_csv(PATH))",
        "I(x.values.tofile(PATH))",
        "offset(np.savetxt(PATH, x))",
        "C(x, np.save(PATH, x))",
        "I(x.__class__)",
        "I((lambda: x)())",
        "I([x for x in x])",
        "I([0] * 10)",
        "I(f'{x}')",
        "scale(x, _state={})",
        "I(x.astype('U1000'))",
    ],
)
def test_formulas_outside_the_allowlist_are_never_run(factor, tmp_path):
    description, arrays = saved(prepare("y ~ x", {"y": [1, 2], "x": [3, 5]}, many=False))
    description["parts"]["zero"]["formula"] = "~ " + factor.replace(
        "PATH", repr(str(tmp_path / "a"))
    )
    with pytest.raises(ValueError, match="allowlist"):
        Problem.from_state(description, arrays)
    assert not list(tmp_path.iterdir())


def test_trusted_lifts_the_allowlist():
    state = saved(prepare("y ~ np.cumsum(x)", {"y": [1, 2], "x": [3, 5]}, many=False))
    with pytest.raises(ValueError, match="trusted=True"):
        Problem.from_state(*state)
    design = Problem.from_state(*state, trusted=True).observations([0]).designs["count"]
    assert_array_equal(design[0, :, 1], [3, 8])


def test_damaged_state_is_refused():
    description, arrays = saved(prepare("count ~ cover", DATA, many=False))
    key = description["columns"]["cover"]["values"]
    for damaged in ({}, arrays | {key: arrays[key][:5]}):
        with pytest.raises(ValueError, match="damaged"):
            Problem.from_state(description, damaged)
