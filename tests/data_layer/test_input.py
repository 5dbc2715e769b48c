"""Containers, missing values, bad values and limits."""

import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support import REFERENCE, needs_reference

from jaxcount.data import DroppedRowsWarning, prepare

COLUMNS = {
    "y": [1, 0, None, 4, 2, 7, 3, 5, 2],
    "x": [0.5, 1.5, 2.0, float("nan"), 3.0, 1.0, 2.5, 4.0, 1.0],
    "g": ["b", "a", "z", "a", None, "b", "a", "b", "a"],
    "k": [1, 2, 1, 2, 1, None, 1, 2, 2],
    "flag": [True, False, True, True, True, True, None, False, True],
    "unused": [None] * 9,
}


def containers():
    frame = pd.DataFrame(COLUMNS)
    yield COLUMNS
    yield frame.convert_dtypes().set_axis([3] * 9)
    yield frame.convert_dtypes().astype({"g": "category"}).set_axis(list("ihgfedcba"))
    yield pa.table(COLUMNS)
    yield pa.table(COLUMNS | {"g": pa.array(COLUMNS["g"]).dictionary_encode()})
    yield pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype)
    yield pl.DataFrame(COLUMNS)
    yield pl.DataFrame(COLUMNS).cast({"g": pl.Categorical, "y": pl.UInt8}).lazy()
    yield pl.DataFrame(COLUMNS).cast({"g": pl.Enum(["never", "a", "b", "z"])})
    yield COLUMNS | {"x": [Decimal(x) for x in COLUMNS["x"]]}


@pytest.mark.parametrize("data", list(containers()))
def test_every_container_gives_the_same_answer(data):
    with pytest.warns(DroppedRowsWarning, match="Dropped 5 of 9 rows") as caught:
        problem = prepare("y ~ x + g + C(k) + flag", data, many=False)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert problem.terms["count"] == ("Intercept", "x", "g[T.b]", "C(k)[T.2]", "flag")
    assert (problem.n_rows, problem.n_dropped) == (9, 5)
    assert_array_equal(problem.rows([0]), [[0, 1, 7, 8]])
    observations = problem.observations([0])
    assert_array_equal(observations.counts, [[1, 0, 5, 2]])
    assert_array_equal(
        observations.designs["count"][0],
        [[1, 0.5, 1, 0, 1], [1, 1.5, 0, 1, 0], [1, 4, 1, 1, 0], [1, 1, 0, 1, 1]],
    )
    assert observations.weights is None


def test_an_ordered_categorical_keeps_its_reference_level():
    levels = pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True)
    frame = pd.DataFrame({"y": [1, 2, 3], "g": levels})
    polars = pl.DataFrame(
        {"y": [1, 2, 3], "g": pl.Series(list(levels), dtype=pl.Enum(["low", "high"]))}
    )
    for data in (frame, pa.Table.from_pandas(frame), polars):
        assert prepare("y ~ g", data, many=False).terms["count"] == ("Intercept", "g[T.high]")


def test_rows_missing_anywhere_are_dropped_together():
    def gap(row, values):
        return [None if i == row else value for i, value in enumerate(values)]

    design = np.arange(8.0)[:, None].copy()
    design[5] = np.nan
    with pytest.warns(DroppedRowsWarning, match="Dropped 6 of 8"):
        problem = prepare(
            counts=np.ma.array(np.arange(8), mask=[0] * 8),
            data={"z": gap(0, range(8))},
            design=design,
            zero="z",
            exposure=gap(1, [2] * 8),
            weights=pl.Series(gap(2, [3] * 8)),
            cluster=gap(3, "aabbccxd"),
            censored=pa.array(gap(4, [False] * 7 + [True])),
            offset=0.5,
            many=False,
        )
    found = problem.observations([0])
    assert_array_equal(found.counts, [[6, 7]])
    assert_array_equal(found.designs["count"], [[[6], [7]]])
    assert_array_equal(found.exposure * found.weights * found.offsets["count"], [[3, 3]])
    assert_array_equal(found.censored, [[False, True]])
    assert sorted(found.cluster[0]) == [0, 1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"counts": [1, -2, 3]}, "-2 in row 1.*negative"),
        ({"counts": [1, 2.5, 3]}, r"2\.5 in row 1.*integer"),
        ({"counts": [1, 2, np.inf]}, "inf in row 2.*finite"),
        ({"counts": [np.nan, 2, 0.5]}, "row 2.*integer"),
        ({"counts": [1, 2, 2**53 + 1]}, r"row 2.*2\*\*53"),
        ({"counts": [1, 2, 10**30]}, r"row 2.*2\*\*53"),
        ({"counts": [1, "two", 3]}, "row 1 is 'two'"),
        ({"counts": pd.Series([1, -1], ["p", "q"])}, r"row 1 \(index 'q'\)"),
        ({"counts": []}, "no counts"),
        ({"counts": [None, None]}, "No rows are left"),
        ({"counts": [[1, 2], [3]]}, "different lengths"),
        ({"counts": np.ones((3, 2))}, "fit_many"),
        ({"by": [1, 1, 2]}, "fit_many"),
        ({"exposure": [1, 1, 0]}, "row 2.*zero exposure"),
        ({"exposure": [1, -1, 1]}, "exposure.*row 1.*negative"),
        ({"exposure": [1, 1]}, "exposure= has 2 rows"),
        ({"exposure": "years"}, "'years'.*no data"),
        ({"weights": [1, 1, -1]}, "weights.*row 2.*negative"),
        ({"weights": np.ones((3, 2))}, r"shape \(3, 2\)"),
        ({"offset": [0, -np.inf, 0]}, "offset.*row 1.*finite"),
        ({"censored": [0, 2, 1]}, "row 1.*true"),
        ({"censored": [0, 0.5, 1]}, "row 1.*true"),
        ({"cluster": 3}, "one value a row"),
        ({"design": np.ones((4, 2))}, "design= has 4 rows"),
        ({"design": [[1, 1], [1, np.inf], [1, 1]]}, "x1.*infinite in row 1"),
        ({"design": np.ones((3, 2001))}, "limit of 2,000"),
        ({"design": np.ones((3, 0))}, "no columns"),
        ({"design": np.ones((3, 1)), "formula": "~ 1"}, "not both"),
        ({"formula": "y ~ 1", "data": {"y": [1, 2, 3]}}, "twice"),
        ({"formula": "~ x", "data": {"x": [1, np.inf, 3]}}, "'x' is infinite in row 1"),
        ({"formula": "~ x", "data": pl.DataFrame({"x": [1.0, 2, -np.inf]})}, "infinite in row 2"),
        ({"formula": "~ x", "data": {"x": [1, 2], "z": [1, 2, 3]}}, "'x' has 2 values"),
        ({"formula": "~ x", "data": "file.csv"}, "must be a pandas"),
        ({"formula": "~ x", "data": pd.DataFrame(np.ones((3, 2)), columns=["x", "x"])}, "several"),
        ({"formula": "~ x", "data": {"x": pd.date_range("2020", periods=3)}}, "dates"),
        ({"formula": [1, 2, 3]}, "by keyword"),
        ({"positive": True}, "0 in row 0.*truncated"),
    ],
)
def test_bad_input_names_the_place(keywords, message):
    with pytest.raises(ValueError, match=message):
        prepare(**{"counts": [0, 2, 3]} | keywords, many=False)


def test_rows_that_add_nothing_are_allowed():
    found = prepare(
        counts=[0, 0, 2], exposure=[0, 1, 1], weights=[1, 0, 1], positive=True, many=False
    ).observations([0])
    assert_array_equal(found.exposure, [[0, 1, 1]])


def test_errors_count_rows_in_the_input_not_those_kept():
    data = {"y": [None, 1, 1, 1], "x": [1, 1, 1, 0], "g": list("abab")}
    with pytest.raises(ValueError, match="row 3"):
        prepare("y ~ log(x)", data, by="g", many=True)


@needs_reference
def test_the_hard_cases_are_accepted_or_refused_as_they_should_be():
    for case in json.loads((REFERENCE / "hard" / "cases.json").read_text()):
        data = pd.read_csv(REFERENCE / "hard" / case["file"])
        keywords = {key: case[key] for key in ("formula", "zero", "exposure", "weights")}
        if case["expect"]["status"] == "error":
            with pytest.raises(ValueError, match=case["expect"]["error_mentions"]):
                prepare(data=data, many=False, **keywords)
        else:
            terms = prepare(data=data, many=False, **keywords).terms["count"]
            assert {*case["expect"]["coef"], *case["expect"]["aliased"]} <= set(terms)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "n/a", "4"], "row 2 is 'n/a'"),
        ([1.5, 2, 3, "<0.1"], "row 3 is '<0.1'"),
        (["1,5", "2,5", "1,5", "3"], "as text.*'1,5'"),
    ],
)
def test_numbers_read_as_text_are_never_a_silent_factor(cells, message):
    data = {"y": [1, 2, 3, 4], "x": cells}
    with pytest.raises(ValueError, match=message):
        prepare("y ~ x", data, many=False)
    assert len(prepare("y ~ C(x)", data, many=False).terms["count"]) == len(set(cells))


def test_a_stray_cell_is_named_under_a_transform_too():
    with pytest.raises(ValueError, match="row 2 is 'n/a'"):
        prepare("y ~ log(x)", {"y": [1, 2, 3, 4], "x": ["1.5", "2", "n/a", "4"]}, many=False)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("id", "'id' has 20,000 levels.*ID column"),
        ("C(id)", "ID column"),
        ("pair", "pair in the count part makes 9,999 columns"),
        ("a*b", "a:b in the count part"),
    ],
)
def test_huge_designs_are_refused_before_they_are_built(right, message):
    rows = np.arange(20_000)
    labels = {"id": rows, "pair": rows // 2, "a": rows % 100, "b": rows // 200}
    data = {name: np.char.add("n", x.astype(str)) for name, x in labels.items()} | {"y": rows}
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        prepare(f"y ~ {right}", data, many=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_the_cap_on_design_bytes():
    rows = np.arange(600_000)
    with pytest.raises(ValueError, match="GiB"):
        prepare("y ~ C(g)", {"y": rows, "g": rows % 1900}, many=False)


def test_labels_in_another_order_are_refused():
    data = pd.DataFrame({"y": [1, 2, 3], "t": [1.0, 2, 3]}, index=list("abc"))
    with pytest.raises(ValueError, match="different order"):
        prepare("y ~ 1", data, exposure=data.t[::-1], many=False)
    with pytest.raises(ValueError, match="different order"):
        prepare("~ t", data, counts=data[["y", "t"]][::-1], many=True)
    assert prepare("y ~ 1", data, exposure=pd.Series([1, 2, 3]), many=False).n_rows == 3


def test_the_callers_data_and_the_problem_are_independent():
    data = pd.DataFrame({"y": [1.0, 2], "x": [3.0, 4], "t": [5.0, 6]})
    before = data.copy()
    problem = prepare("y ~ x + np.negative(t, t)", data, exposure=data.t, many=False)
    pd.testing.assert_frame_equal(data, before)
    data.iloc[:, :] = 0.0
    found = problem.observations([0])
    assert_array_equal(
        [found.counts[0], found.designs["count"][0, :, 1], found.exposure[0]], before.T
    )
