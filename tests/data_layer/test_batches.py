"""Long, wide and array batches give each dataset what it gets alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jaxcount.data import DroppedRowsWarning, prepare, size_factors

COUNTS = np.random.default_rng(0).poisson(1.5, (6, 4))
FORMULAS = [
    "g*x",
    "0 + g + x:h",
    "g:h",
    "C(g, Sum) + C(h, contr.helmert)",
    "C(g, contr.poly) + C(h, contr.SAS)",
    "scale(x)*g + center(z) + standardize(z)",
    "bs(x, df=4) + poly(z, 2) + scale(log(z))",
    "I(x - x.mean()) + C(z > np.median(z))",
]


@pytest.fixture
def long():
    rng = np.random.default_rng(1)
    n = 240
    frame = pd.DataFrame(
        {
            "site": rng.choice(["s3", "s1", "s2", "s4"], n, p=[0.4, 0.2, 0.2, 0.2]),
            "y": rng.poisson(3, n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, n),
            "g": rng.choice(list("abc"), n),
            "h": rng.choice(list("uvw"), n),
        }
    )
    lacking = frame.site.map({"s1": "a", "s2": "b", "s4": "c"}) == frame.g
    return frame[~lacking].reset_index(drop=True)


def assert_same_design(batch_terms, batch_design, alone, design):
    expected = pd.DataFrame(design, columns=alone.terms["count"])
    assert set(expected.columns) <= set(batch_terms)
    assert_allclose(batch_design, expected.reindex(columns=batch_terms, fill_value=0), atol=1e-12)


@pytest.mark.parametrize("right", FORMULAS)
def test_each_group_gets_the_design_that_it_gets_alone(long, right):
    batch = prepare(f"y ~ {right}", long, by="site", many=True)
    assert list(batch.names) == list(long.site.unique())
    order = np.array([2, 0, 3, 1])
    found, rows = batch.observations(order), batch.rows(order)
    new_data = long.assign(x=long.x * 0.9)[::2]
    new, new_rows = batch.new_observations(new_data, order)
    assert np.isfinite(found.designs["count"]).all()
    for i, name in enumerate(batch.names[order]):
        group, real = long[long.site == name], rows[i] >= 0
        alone = prepare(f"y ~ {right}", group, many=False)
        assert_array_equal(rows[i, real], group.index)
        assert_array_equal(found.weights[i], real)
        assert_array_equal(found.counts[i, real], group.y)
        design = alone.observations([0]).designs["count"][0]
        assert_same_design(batch.terms["count"], found.designs["count"][i, real], alone, design)
        one = batch.select([order[i]]).observations([0])
        assert_allclose(one.designs["count"][0], found.designs["count"][i, real], atol=1e-12)
        real, own = new_rows[i] >= 0, new_data.site == name
        assert_array_equal(new_rows[i, real], np.flatnonzero(own))
        design = alone.new_observations(new_data[own], [0])[0].designs["count"][0]
        assert_same_design(batch.terms["count"], new.designs["count"][i, real], alone, design)


@pytest.mark.parametrize("right", FORMULAS)
def test_a_missing_cell_leaves_each_dataset_as_it_is_alone(long, right):
    table = pd.DataFrame({"whole": long.y, "part": long.y.where(long.g != "a")})
    with pytest.warns(DroppedRowsWarning, match="missing cells"):
        batch = prepare(f"~ {right}", long, counts=table, many=True)
    found = batch.observations([0, 1])
    assert_array_equal(found.weights, table.notna().T)
    assert_array_equal(found.counts, table.fillna(0).T)
    assert np.isfinite(found.designs["count"]).all()
    for i, name in enumerate(table):
        real = table[name].notna()
        alone = prepare(f"y ~ {right}", long[real], many=False)
        design = alone.observations([0]).designs["count"][0]
        assert_same_design(batch.terms["count"], found.designs["count"][i, real], alone, design)


@pytest.mark.parametrize("right", ["scale(x)", "scale(2 * x)", "poly(x, 2)", "cr(x, df=3)"])
def test_hopeless_groups_spoil_nothing(right):
    data = {
        "y": [1] * 9 + [None],
        "x": [1, 2, 4, 8, 9, 0.1, 0.1, 0.1, 3, 3],
        "s": list("aaaaabbbcd"),
    }
    with pytest.warns(DroppedRowsWarning):
        batch = prepare(f"y ~ {right}", data, by="s", many=True)
    assert_array_equal(batch.sizes, [5, 3, 1, 0])
    found = batch.observations(np.arange(4))
    assert np.isfinite(found.designs["count"]).all()
    assert_array_equal(found.weights.sum(axis=1), batch.sizes)
    assert_array_equal(batch.select([3]).observations([0]).weights, [[0]])


def test_groups_from_several_columns_or_an_array():
    data = {"y": [1, 2, 3, 4], "a": ["q", "p", "q", "q"], "b": [2, 1, 1, 2], "c": list("xyzw")}
    batch = prepare("y ~ 1", data, by=["a", "b"], cluster="c", many=None)
    assert batch.many
    assert list(batch.names) == [("q", 2), ("p", 1), ("q", 1)]
    assert_array_equal(batch.observations([0, 1]).cluster, [[1, 0], [0, 0]])
    assert_array_equal(
        batch.new_observations({"a": ["p", "q"], "b": [1, 2]}, [0, 1, 2])[1].T, [[1, 0, -1]]
    )
    batch = prepare(counts=data["y"], design=np.eye(4), by=[2**60 + 1, 2**60, 2**60, 5], many=True)
    assert list(batch.names) == [2**60 + 1, 2**60, 5]
    assert_array_equal(batch.observations([1]).designs["count"][0], np.eye(4)[1:3])
    assert_array_equal(np.argsort(batch.effort()), [0, 2, 1])


def memory_mapped(path):
    np.save(path / "counts.npy", COUNTS)
    return np.load(path / "counts.npy", mmap_mode="r")


def duplicated_entries(_):
    rows, columns = np.nonzero(COUNTS)
    halves = np.tile(COUNTS[rows, columns] / 2, 2)
    return sparse.coo_array((halves, (np.tile(rows, 2), np.tile(columns, 2))), COUNTS.shape)


@pytest.mark.parametrize(
    "make",
    [
        lambda _: COUNTS.tolist(),
        lambda _: np.asfortranarray(COUNTS, np.float32),
        lambda _: pd.DataFrame(COUNTS).convert_dtypes(),
        lambda _: pl.DataFrame(COUNTS),
        lambda _: sparse.csr_matrix(COUNTS),
        lambda _: sparse.csc_array(COUNTS),
        duplicated_entries,
        memory_mapped,
    ],
)
def test_every_kind_of_matrix(make, tmp_path):
    design = np.arange(12.0).reshape(6, 2)
    batch = prepare(counts=make(tmp_path), design=design, many=True)
    found = batch.observations([3, 1])
    assert found.counts.dtype == np.float64
    assert found.counts.flags.c_contiguous
    assert_array_equal(found.counts, COUNTS.T[[3, 1]])
    assert_array_equal(batch.largest, COUNTS.max(axis=0))
    assert found.weights is None
    assert found.designs["zero"].shape == (1, 1, 1)
    assert found.designs["count"].shape == (1, 6, 2)
    assert np.shares_memory(found.designs["count"], design)
    assert design.flags.writeable
    assert_array_equal(batch.select([3, 1]).observations([1]).counts, COUNTS.T[[1]])
    totals = COUNTS.sum(axis=1)
    assert_allclose(size_factors(make(tmp_path)), totals / totals.prod() ** (1 / 6))


def test_anndata_brings_its_samples_and_names():
    import anndata

    samples = pd.DataFrame({"x": [1, 2, np.nan, 4, 5, 6]}, index=list("abcdef"))
    genes = pd.DataFrame(index=list("wxyz"))
    counts = anndata.AnnData(sparse.csr_matrix(COUNTS), samples, genes)
    with pytest.warns(DroppedRowsWarning, match="row 2 \\(index 'c'\\)"):
        batch = prepare("~ x", counts=counts, many=None)
    assert list(batch.names) == list("wxyz")
    assert_array_equal(batch.observations([2]).counts[0], np.delete(COUNTS[:, 2], 2))


def test_values_for_each_cell_and_designs_for_each_dataset():
    rng = np.random.default_rng(2)
    design, offset = rng.normal(size=(4, 6, 2)), rng.normal(size=(6, 4))
    design[1, 2, 0] = offset[3, 2] = np.nan
    with pytest.warns(DroppedRowsWarning):
        batch = prepare(
            counts=COUNTS,
            design=design,
            offset=offset,
            exposure=[[1, 2, 3, 4]],
            weights=np.arange(6),
            cluster=COUNTS * 100,
            many=True,
        )
    found = batch.observations([1, 2])
    assert_array_equal(found.weights, [[0, 1, 0, 3, 4, 5], [0, 1, 2, 0, 4, 5]])
    assert_array_equal(found.exposure[:, 0], [2, 3])
    assert_array_equal(found.offsets["count"], np.nan_to_num(offset.T[1:3]))
    assert_array_equal(found.designs["count"][:, 4:], design[1:3, 4:])
    assert np.isfinite(found.designs["count"]).all()
    codes = np.unique(np.delete(COUNTS[:, 1], 2), return_inverse=True)[1]
    assert_array_equal(np.delete(found.cluster[0], 2), codes)
    assert found.cluster[0, 2] in codes


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_a_bad_cell_is_named_by_row_and_dataset(wrap):
    counts = np.ones((300, 400))
    counts[250, 399] = 0.5
    with pytest.raises(ValueError, match=r"row 250 of dataset 399.*integer"):
        prepare(counts=wrap(counts), many=True)


def test_mistakes_in_a_wide_table():
    table = pd.DataFrame({"sample": ["s1", "s2"], "oak": [1, 0]})
    with pytest.raises(ValueError, match=r"'sample'.*leave it out"):
        prepare(counts=table, many=True)
    with pytest.raises(ValueError, match="several datasets named 'oak'"):
        prepare(counts=table[["oak", "oak"]], many=True)
    with pytest.raises(ValueError, match="transpose"):
        prepare("~ x", {"x": range(6)}, counts=COUNTS.T, many=True)
    with pytest.raises(ValueError, match=r"row 1 of dataset 1.*zero exposure"):
        prepare(counts=[[1, 1], [0, 1]], exposure=[1, 0], many=True)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_median_of_ratios_ignores_a_changed_minority(wrap):
    counts = np.outer([1, 2, 4], [3, 5, 7, 9, 11, 2])
    counts[0, 0], counts[1, 5] = 900, 0
    assert_allclose(size_factors(wrap(counts), "median_ratio"), [0.5, 1, 2])
    with pytest.raises(ValueError, match="method='total'"):
        size_factors(wrap(np.eye(3)), "median_ratio")
