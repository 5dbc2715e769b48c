"""Many datasets in one file: wide tables, Matrix Market, 10x folders, .h5ad and .npy."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from jaxcount.data.table import suggest
from jaxcount.extras import require
from jaxcount.files.notes import reading
from jaxcount.files.samples import Samples, open_samples, pair
from jaxcount.files.table import Dialect, FilePath, listed, open_table, unpack
from jaxcount.files.wide import split_wide


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class CountMatrix:
    """Observations x datasets, under AnnData's names. Pass it to `fit_many` as the data."""

    X: Any  # an array, a memory map or a sparse matrix
    obs: pd.DataFrame  # a row for each observation
    var_names: pd.Index  # of the datasets

    def __repr__(self) -> str:
        return "<CountMatrix: {:,} observations x {:,} datasets>".format(*self.X.shape)


def read_counts(
    path: FilePath,
    *,
    samples: FilePath | pd.DataFrame | None = None,
    names: FilePath | Sequence[str] | None = None,
    datasets: Iterable[str] | None = None,
    covariates: Iterable[str] = (),
    transpose: bool | None = None,
    layer: str | None = None,
    **dialect: Unpack[Dialect],
) -> CountMatrix:
    """Read a wide table, a Matrix Market file, a 10x folder, an .h5ad file or a .npy memory map.

    Args:
        samples: A table with a row for each observation. It is matched by the observations'
            labels where the counts have any, and otherwise by position.
        names: The datasets' names, or a table whose first column holds them.
        datasets: Those to keep; all by default. "a:z" is the run from "a" to "z".
        covariates: A wide table's columns that hold numbers but are not counts.
        transpose: Whether the file has a row for each dataset. By default `samples` settles it;
            failing that, only a 10x folder has.
        layer: One of an .h5ad file's layers, or "raw", in place of its X.
        dialect: The keywords of `read_table`, for tables.
    """
    table = None if samples is None else open_samples(samples, **dialect)
    source = None if is_matrix(path) else open_table(path, **dialect)
    kinds: Any = dict.fromkeys(listed(covariates), "value")
    given = None if names is None else read_names(names)
    datasets = None if datasets is None else listed(datasets)
    return load_counts(source or path, table, kinds, given, datasets, transpose, layer)


def is_matrix(path: FilePath) -> bool:
    name = os.fspath(path).lower()
    return name.endswith((".mtx", ".mtx.gz", ".h5ad", ".npy")) or Path(path).expanduser().is_dir()


def read_names(names: FilePath | Sequence[str]) -> pd.Index:
    if isinstance(names, str | os.PathLike):
        return pd.Index(open_table(names, na=()).column(0, "text"), dtype=object)
    return pd.Index(names)


def load_counts(
    source: Any,
    samples: Samples | None,
    covariates: Mapping[str, Any],
    names: pd.Index | None,
    datasets: Iterable[str] | None,
    transpose: bool | None,
    layer: str | None,
) -> CountMatrix:
    """`read_counts` on an open table or a matrix's path, with the kind of each covariate."""
    is_path = isinstance(source, str | os.PathLike)
    title = os.fspath(source) if is_path else source.title
    if layer is not None and not title.lower().endswith(".h5ad"):
        raise ValueError(f"{title} has no layers, which only .h5ad files have. Leave out layer=.")
    if is_path:
        matrix = _read_matrix(Path(source).expanduser(), samples, names, transpose, layer)
    else:
        chosen = None if datasets is None or transpose else _choose(source.names, datasets, None)
        matrix = CountMatrix(*split_wide(source, samples, covariates, chosen, transpose))
    if names is not None:
        if len(names) != matrix.X.shape[1]:
            raise ValueError(
                f"names= has {len(names):,} names, but {title} has {matrix.X.shape[1]:,} "
                "datasets. Give one for each, below a header."
            )
        matrix = replace(matrix, var_names=names)
    if samples is not None:
        matrix = replace(matrix, obs=pair(matrix.obs, samples, title))
    return select(matrix, datasets, title)


def select(matrix: CountMatrix, datasets: Iterable[str] | None, title: str) -> CountMatrix:
    if datasets is None:
        return matrix
    kept = _choose(list(map(str, matrix.var_names)), datasets, title)
    values = matrix.X.tocsc() if hasattr(matrix.X, "tocsc") else matrix.X
    return CountMatrix(values[:, kept], matrix.obs, matrix.var_names[kept])


def _choose(names: Sequence[str], wanted: Iterable[str], title: str | None) -> Any:
    """The positions of the wanted names. If one is absent: an error, or with no title, None."""
    position, chosen = {name: i for i, name in enumerate(names)}, list[int]()
    for item in map(str, wanted):
        ends = [item] if item in position else item.split(":", 1)
        for end in ends:
            if end not in position:
                if title is None:
                    return None
                raise ValueError(f"{title} has no dataset {end!r}. {suggest(end, names)}")
        first, last = sorted((position[ends[0]], position[ends[-1]]))
        chosen += range(first, last + 1)
    return list(dict.fromkeys(chosen))


def _read_matrix(
    path: Path,
    samples: Samples | None,
    names: pd.Index | None,
    transpose: bool | None,
    layer: str | None,
) -> CountMatrix:
    if path.is_dir() or path.suffix.lower() == ".h5ad":
        if transpose is not None:
            raise ValueError(f"{path} says which way round it is. Leave out transpose=.")
        return _read_10x(path) if path.is_dir() else _read_h5ad(path, layer)
    values = _read_npy(path) if path.suffix.lower() == ".npy" else _read_market(path)
    rows, columns = values.shape
    if transpose is None and rows != columns:
        transpose = len(names) == rows if samples is None and names is not None else None
        transpose = len(samples.frame) == columns if samples is not None else transpose
    values = values.T if transpose else values
    obs = pd.DataFrame(index=pd.RangeIndex(values.shape[0]))
    return CountMatrix(values, obs, pd.RangeIndex(values.shape[1]))


def _read_npy(path: Path) -> np.ndarray:
    with reading(path, ValueError, EOFError):
        values = np.lib.format.open_memmap(path, mode="r")  # which never unpickles
    if values.ndim not in (1, 2) or values.dtype.kind not in "iuf":
        raise ValueError(
            f"{path} holds {values.dtype} values of shape {values.shape}. Save a matrix of "
            "numbers, observations x datasets."
        )
    return values[:, None] if values.ndim == 1 else values


def _read_market(path: Path) -> Any:
    from scipy.io import mmread

    opener: Any = open
    if path.suffix.lower() == ".gz":
        from gzip import open as opener
    with opener(path, "rb") as file, reading(path, ValueError, OverflowError, EOFError, OSError):
        return mmread(file, spmatrix=False)


def _read_10x(folder: Path) -> CountMatrix:
    def find(*endings: str) -> Path:
        found = [x for x in folder.iterdir() if x.name.removesuffix(".gz").endswith(endings)]
        if len({x.name.removesuffix(".gz") for x in found}) != 1:
            raise ValueError(
                f"A 10x folder has one {endings[0]}, but {folder} has {len(found)}. Give the "
                "folder that holds one sample's matrix.mtx, barcodes.tsv and features.tsv."
            )
        return min(found)

    def fields(path: Path) -> list[list[str]]:
        with reading(path, UnicodeError):
            lines = unpack(path.read_bytes(), path).decode("utf-8-sig").splitlines()
        return [line.split("\t") for line in lines if line]

    values = _read_market(find("matrix.mtx")).T
    barcodes = [line[0] for line in fields(find("barcodes.tsv"))]
    features = fields(find("features.tsv", "genes.tsv"))
    if values.shape != (len(barcodes), len(features)):
        raise ValueError(
            f"{folder} lists {len(barcodes):,} barcodes and {len(features):,} features, but its "
            f"matrix has {values.shape[0]:,} and {values.shape[1]:,}. Use the files of one run."
        )
    symbols = pd.Index([line[min(1, len(line) - 1)] for line in features], dtype=object)
    in_full = [f"{symbol} ({line[0]})" for symbol, line in zip(symbols, features, strict=True)]
    names = symbols.where(~symbols.duplicated(keep=False), in_full)
    return CountMatrix(values, pd.DataFrame(index=pd.Index(barcodes, dtype=object)), names)


def _read_h5ad(path: Path, layer: str | None) -> CountMatrix:
    read = require("anndata.io", "anndata", "Reading .h5ad files").read_elem
    import h5py

    path.stat()  # so that an absent file is reported as such
    with reading(path, OSError, KeyError), h5py.File(path, "r") as file:
        layers = {name: f"layers/{name}" for name in file.get("layers", ())}
        layers |= {"raw": "raw/X"} if "raw/X" in file and "raw" not in layers else {}
        if layer is not None and layer not in layers:
            raise ValueError(f"{path} has no layer {layer!r}. {suggest(layer, layers)}".strip())
        key = "X" if layer is None else layers[layer]
        values, var = read(file[key]), read(file["raw/var" if key == "raw/X" else "var"])
        obs = read(file["obs"])
    stored = values.data if hasattr(values, "tocsc") else values.ravel()
    if layer is None and layers and (stored[:100_000] % 1 > 0).any():
        raise ValueError(
            f"The X of {path} is not whole numbers, so it seems normalised. Name the counts with "
            f"layer=, as one of: {', '.join(layers)}."
        )
    return CountMatrix(values, obs, var.index)
