"""A value for each dataset and row: counts, exposure and the like, dense, sparse or on disk."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.data.columns import read_column
from jaxcount.data.table import RowNames, Table, as_numbers, is_frame

BLOCK_CELLS = 2**16  # scanned at a time, to stay in cache


class Cells(NamedTuple):
    values: Any  # (datasets or 1, rows): an array or a CSR matrix, with NaN where missing
    kept: np.ndarray | None = None  # the rows in use, where dropping the rest would be a copy
    gaps: bool = False  # whether any value is missing

    @property
    def shared(self) -> bool:
        return self.values.shape[0] == 1

    def take(self, datasets: np.ndarray, index: np.ndarray | None = None) -> np.ndarray:
        """Dense float64 values of some datasets or, in a long table, of the rows in `index`."""
        if index is not None:
            return np.asarray(self.values[0][index], np.float64)
        block = self.select(datasets).values
        block = block.toarray() if is_sparse(block) else block
        return np.ascontiguousarray(block if self.kept is None else block[:, self.kept], np.float64)

    def select(self, datasets: np.ndarray) -> "Cells":
        return self if self.shared else self._replace(values=self.values[datasets])


class Matrix(NamedTuple):
    """Observations x datasets, as the caller gave them."""

    values: Any
    names: pd.Index | None = None
    labels: pd.Index | None = None  # of the rows


def is_sparse(value: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # it is loaded if the caller has such a matrix
    return sparse is not None and sparse.issparse(value)


def is_anndata(value: Any) -> bool:
    return all(hasattr(type(value), name) for name in ("X", "obs", "var_names"))


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def read_matrix(given: Any, what: str) -> Matrix:
    """Numbers of any shape from any container. Large arrays are not copied."""
    if is_anndata(given):
        if given.X is None:
            raise ValueError(f"{what} is an AnnData with no X. Pass one of its layers.")
        values = given.X.to_memory() if hasattr(given.X, "to_memory") else given.X
        return Matrix(read_matrix(values, what).values, pd.Index(given.var_names), given.obs.index)
    if is_sparse(given):
        return Matrix(given if given.ndim == 2 else given.toarray())
    if is_frame(given):
        return _read_frame(given, what)
    labels = given.index if isinstance(given, pd.Series) else None
    try:
        array = given if isinstance(given, np.ndarray) else np.asarray(given)
    except ValueError:
        raise ValueError(
            f"{what} has rows of different lengths. For groups of different sizes, "
            "use a long table with by=."
        ) from None
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    if array.dtype.kind in "fiub":
        return Matrix(array if isinstance(array, np.memmap) else np.asarray(array), None, labels)
    if array.ndim == 2:
        return Matrix(_read_frame(pd.DataFrame(array), what).values)
    if array.ndim != 1:
        raise ValueError(f"{what} must be an array of numbers, not a {type(given).__name__}.")
    return Matrix(as_numbers(read_column(given, what), what, RowNames(labels)), None, labels)


def _read_frame(frame: Any, what: str) -> Matrix:
    if isinstance(frame, pd.DataFrame):
        dtypes = set(frame.dtypes)
        if dtypes and all(isinstance(x, np.dtype) and x.kind in "fiu" for x in dtypes):
            return Matrix(frame.to_numpy(), frame.columns, frame.index)
        if dtypes and all(isinstance(x, pd.SparseDtype) and x.fill_value == 0 for x in dtypes):
            return Matrix(frame.sparse.to_coo(), frame.columns, frame.index)
    table = Table(frame, what)
    values = np.empty((len(table.names), table.n_rows or 0))
    for i, name in enumerate(table.names):
        try:
            values[i] = as_numbers(
                table[name], f"Column {name!r} of {what}", RowNames(table.labels)
            )
        except ValueError as error:
            raise ValueError(f"{error} If the column labels the rows, leave it out.") from None
    names = frame.columns if isinstance(frame, pd.DataFrame) else pd.Index(table.names)
    return Matrix(values.T, names, table.labels)


def by_dataset(values: Any) -> Any:
    """Observations x datasets as datasets x observations."""
    if not is_sparse(values):
        return read_only(values.T)
    transposed = values.T.tocsr(copy=True)
    transposed.sum_duplicates()
    return transposed


def blocks(values: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Slices that cover a 2-D array in the order of its memory."""
    by_columns = abs(values.strides[0]) < abs(values.strides[1]) and len(values) > 1
    outer, inner = values.shape[::-1] if by_columns else values.shape
    step = max(BLOCK_CELLS // max(inner, 1), 1)
    for i in range(0, outer, step):
        for j in range(0, inner, BLOCK_CELLS):
            pair = slice(i, i + step), slice(j, j + BLOCK_CELLS)
            yield (pair[1], pair[0]) if by_columns else pair


def chunks(n_datasets: int, n_rows: int) -> Iterator[np.ndarray]:
    """Runs of datasets that are small enough to be dense."""
    step = max(16 * BLOCK_CELLS // max(n_rows, 1), 1)
    for start in range(0, n_datasets, step):
        yield np.arange(start, min(start + step, n_datasets))
