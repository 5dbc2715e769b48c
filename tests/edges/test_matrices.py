import gzip

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import jaxcount as jc
from jaxcount.files import FileWarning, read_counts

COUNTS = np.array([[1, 0, 5], [3, 2, 0], [0, 7, 1], [4, 1, 2]])
CELLS, GENES, GROUPS = ["01", "02", "03", "04"], ["a", "b", "c"], ["x", "x", "y", "y"]
WIDE = pd.DataFrame(COUNTS, pd.Index(CELLS, name="cell"), GENES)


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"cell": CELLS, "group": GROUPS})
    table.to_csv("ordered.csv", index=False)
    table.iloc[[2, 0, 3, 1]].to_csv("shuffled.csv", index=False)


def check(matrix, names=GENES):
    np.testing.assert_array_equal(sparse.csr_array(matrix.X).toarray(), COUNTS)
    assert list(matrix.var_names) == names
    assert list(matrix.obs["group"]) == GROUPS


@pytest.mark.parametrize("table", [WIDE, WIDE.T], ids=["samples in rows", "genes in rows"])
@pytest.mark.parametrize("form", ["csv", "parquet", "excel"])
def test_a_wide_table_is_matched_to_its_samples_by_label(table, form):
    name = "wide." + form.replace("excel", "xlsx")
    getattr(table, f"to_{form}")(name)
    check(read_counts(name, samples="shuffled.csv"))


def test_columns_that_are_not_samples_are_left_out():
    WIDE.T.assign(length=[900, 800, 700], strand="+").to_csv("wide.csv")
    with pytest.warns(FileWarning, match="'length'"):
        check(read_counts("wide.csv", samples="shuffled.csv"))


def test_numbers_that_label_the_rows_are_not_counts():
    WIDE.T.set_axis([7157, 672, 60]).to_csv("wide.csv", index_label="entrez")
    check(read_counts("wide.csv", samples="shuffled.csv"), ["7157", "672", "60"])
    WIDE.assign(group=GROUPS).set_axis(range(1, 5)).to_csv("wide.csv", index_label="quadrat")
    with pytest.warns(FileWarning, match="'quadrat'"):
        check(read_counts("wide.csv"))


def test_one_table_of_covariates_and_counts():
    WIDE.assign(group=GROUPS, depth=[1.5, 2, 3, 4]).reset_index(drop=True).to_csv("wide.csv")
    check(read_counts("wide.csv", covariates=["depth"]))
    check(read_counts("wide.csv", datasets=["a:c"]))


@pytest.mark.filterwarnings("ignore:Took the column")
def test_a_stray_cell_or_an_unlisted_sample_is_named():
    WIDE.astype(str).replace("7", "lost").to_csv("wide.csv")
    with pytest.raises(ValueError, match="row 4 of column 'b' is 'lost'"):
        read_counts("wide.csv")
    WIDE.rename({"04": "4"}).to_csv("wide.csv")
    with pytest.raises(ValueError, match="no row for '4'"):
        read_counts("wide.csv", samples="shuffled.csv")


@pytest.mark.parametrize("stored", [COUNTS, COUNTS.T])
def test_matrix_market_and_npy_are_turned_to_suit_the_samples(stored):
    io.mmwrite("counts.mtx", sparse.coo_array(stored))
    np.save("counts.npy", stored)
    market = read_counts("counts.mtx", samples="ordered.csv", names=GENES)
    mapped = read_counts("counts.npy", samples="ordered.csv")
    check(market)
    check(mapped, [0, 1, 2])
    assert sparse.issparse(market.X) and isinstance(mapped.X, np.memmap)


def test_a_10x_folder_is_fitted_as_it_is_read(tmp_path):
    (tmp_path / "run").mkdir()
    with gzip.open("run/matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(COUNTS.T))
    (tmp_path / "run/barcodes.tsv").write_text("\n".join(CELLS))
    (tmp_path / "run/features.tsv.gz").write_bytes(gzip.compress(b"E1\ta\tG\nE2\tb\tG\nE3\tb\tG\n"))
    matrix = read_counts("run", samples="shuffled.csv")
    check(matrix, ["a", "b (E2)", "b (E3)"])
    estimates = jc.fit_many("~ 0 + group", matrix, "poisson").table()["estimate"]
    np.testing.assert_allclose(np.exp(estimates), COUNTS.reshape(2, 2, 3).mean(1).T.ravel())


def test_h5ad_layers():
    obs = pd.DataFrame({"group": GROUPS}, pd.Index(CELLS, dtype=object), dtype=object)
    var = pd.DataFrame(index=pd.Index(GENES, dtype=object))
    layers = {"counts": sparse.csr_matrix(COUNTS)}
    anndata.AnnData(np.log1p(COUNTS), obs, var, layers=layers).write_h5ad("cells.h5ad")
    check(read_counts("cells.h5ad", layer="counts"))
    with pytest.raises(ValueError, match=r"normalised.*counts"):
        read_counts("cells.h5ad")


@pytest.mark.parametrize("name", ["x.mtx", "x.mtx.gz", "x.npy", "x.h5ad"])
def test_a_damaged_matrix_is_refused(tmp_path, name):
    (tmp_path / name).write_text("%%MatrixMarket matrix coordinate integer general\n2 2 2\n1 1 1\n")
    with pytest.raises(ValueError, match=f"Cannot read {name}"):
        read_counts(name)


def test_pickled_objects_are_not_loaded():
    np.save("objects.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="Cannot read"):
        read_counts("objects.npy")
