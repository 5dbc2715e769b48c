"""Designs for prediction and for marginal effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxcount.data import prepare

DATA = pd.DataFrame(
    {
        "y": [1, 0, 3, 2, 5, 4],
        "x": [1.0, 2, 3, 4, 6, 9],
        "g": list("ababcb"),
        "k": [7, 8, 7, 8, 9, 9],
        "t": [1.0, 2, 1, 2, 1, 2],
        "site": list("nnnsss"),
    }
)


def test_no_row_is_dropped():
    problem = prepare("y ~ scale(x) + g", DATA, many=False)
    new, rows = problem.new_observations({"x": [np.nan, 2, 2], "g": ["a", None, "c"]}, [0])
    assert_array_equal(rows, [[0, 1, 2]])
    assert_array_equal(new.counts, [[0, 0, 0]])
    assert_array_equal(np.isnan(new.designs["count"][0]).any(axis=1), [True, True, False])
    assert_allclose(new.designs["count"][0, 2], [1, (2 - DATA.x.mean()) / DATA.x.std(), 0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": ["d"]}, "level 'd' in row 0"),
        ({"k": [10]}, "level 10 in row 0"),
        ({"x": ["wet"]}, "'x' must hold numbers"),
        ({"x": [0]}, "not finite in row 0"),
        ({"t": [-1]}, "negative"),
    ],
)
def test_bad_new_rows(change, message):
    problem = prepare("y ~ log(x) + g + C(k)", DATA, exposure="t", many=False)
    with pytest.raises(ValueError, match=message):
        problem.new_observations({"x": [1], "g": ["a"], "k": [7.0], "t": [1]} | change, [0])


def test_exposure_and_offset_are_required():
    problem = prepare("y ~ x", DATA, exposure="t", offset=DATA.k, many=False)
    with pytest.raises(ValueError, match=r"exposure.*column 't'"):
        problem.new_observations(DATA[["x"]], [0], offset=0)
    with pytest.raises(ValueError, match="offset="):
        problem.new_observations(DATA, [0])
    new, _ = problem.new_observations(DATA, [0], exposure=3, offset="k")
    assert_array_equal([new.exposure[0], new.offsets["count"][0]], [[3] * 6, DATA.k])
    assert list(problem.new_observations(DATA[["g"]], [0], parts=["zero"])[0].designs) == ["zero"]


def test_rows_go_to_their_own_group_or_to_all():
    batch = prepare("y ~ g + center(x)", DATA, by="site", many=True)
    new, rows = batch.new_observations({"g": ["b"], "x": [0]}, [0, 1])
    assert_array_equal(rows, [[0]])
    assert_allclose(new.designs["count"][:, 0], [[1, 1, 0, -2], [1, 0, 0, -19 / 3]])
    checked = batch.read_new_data({"g": ["c", "a", "b"], "x": [0] * 3, "site": ["s", "n", None]})
    assert_array_equal(batch.new_observations(checked, [0, 1])[1], [[1], [0]])
    with pytest.raises(ValueError, match=r"level 'c' in row 0.*dataset 'n'"):
        batch.new_observations({"g": ["c"], "x": [0]}, [0, 1])
    with pytest.raises(ValueError, match="level 'west'"):
        batch.new_observations({"g": ["b"], "x": [0], "site": ["west"]}, [0])
    one = batch.select([0], many=False)
    assert_array_equal(one.new_observations(DATA[DATA.g != "c"], [0])[1], [range(5)])


def test_a_design_fit_takes_a_matrix():
    design = DATA[["x", "t"]]
    problem = prepare(counts=DATA.y, design=design.to_numpy(), many=False)
    assert_array_equal(problem.new_observations([[1, 2]], [0])[0].designs["count"], [[[1, 2]]])
    with pytest.raises(ValueError, match="3 columns"):
        problem.new_observations(np.ones((2, 3)), [0])
    assert problem.without_term("count", "x0").terms["count"] == ("x1",)
    named = prepare(counts=DATA.y, design=design, zero=np.ones(6), many=False)
    new, _ = named.new_observations({"count": DATA[["t", "g", "x"]], "zero": np.ones(6)}, [0])
    assert_array_equal(new.designs["count"][0], design)
    with pytest.raises(ValueError, match="dict"):
        named.new_observations(design, [0])


def test_variables_and_their_frame():
    problem = prepare("y ~ x + C(k, Treatment(8)) + offset(t)", DATA, zero="g + x", many=False)
    assert {name: x[1:] for name, x in problem.variables.items()} == {
        "x": (None, ("count", "zero")),
        "k": ((8, 7, 9), ("count",)),
        "t": (None, ()),
        "g": (("a", "b", "c"), ("zero",)),
    }
    assert problem.frame().to_dict("list") == DATA[["x", "k", "t", "g"]].to_dict("list")


@pytest.mark.parametrize("by", [None, "site"])
def test_a_changed_variable_equals_changed_new_data(by):
    problem = prepare("y ~ bs(x, df=3) + g:scale(x) + I(x**2) + offset(x)", DATA, by=by, many=None)
    everyone = np.arange(len(problem))
    steps = 0.5 + everyone
    for keywords, data in [
        ({"variable": "x", "shift": 0.5}, DATA.assign(x=DATA.x + 0.5)),
        (
            {"variable": "x", "shift": steps},
            DATA.assign(x=DATA.x + np.repeat(steps, problem.sizes)),
        ),
        ({"variable": "x", "value": 3}, DATA.assign(x=3)),
        ({"variable": "g", "value": "b"}, DATA.assign(g="b")),
    ]:
        found = problem.observations_with(everyone, **keywords)
        expected, _ = problem.new_observations(data, everyone)
        assert_allclose(found.designs["count"], expected.designs["count"])
        assert_allclose(found.offsets["count"], expected.offsets["count"])
        assert_array_equal(found.counts.ravel(), DATA.y)


def test_a_level_that_one_group_lacks_is_nan_for_that_group_only():
    batch = prepare("y ~ g", DATA, by="site", many=True)
    design = batch.observations_with([0, 1], "g", value="c").designs["count"]
    assert np.isnan(design[0]).all()
    assert_array_equal(design[1], [[1, 0, 1]] * 3)
