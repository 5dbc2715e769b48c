"""The keyword arguments that hold data, read to one value a row or a cell."""

from typing import Any

import numpy as np
import pandas as pd

from jaxcount.data.cells import Matrix, by_dataset, is_sparse, read_matrix, read_only
from jaxcount.data.columns import Column, read_column
from jaxcount.data.design import Design, array_design
from jaxcount.data.limits import check_design_size
from jaxcount.data.table import RowNames, Table, as_numbers, check_aligned, is_frame


class Arguments:
    """Reads arguments that must agree with each other in their rows and datasets."""

    def __init__(self, table: Table, n_rows: int, names: pd.Index | None) -> None:
        self.table = table
        self.n_rows = n_rows
        self.names = names  # None unless the counts are a matrix
        self.labels = table.labels

    def check_rows(self, what: str, n_rows: int, labels: pd.Index | None = None) -> None:
        if n_rows != self.n_rows:
            raise ValueError(
                f"{what} has {n_rows:,} rows, but the shape of the other input calls for "
                f"{self.n_rows:,}. Give one row an observation (transpose a matrix that has "
                "them in columns)."
            )
        if labels is not None:
            self.labels = check_aligned(labels, self.labels, what)

    def column(self, given: Any, what: str) -> Column:
        if isinstance(given, str):
            return self.table[given]
        column = read_column(given, what)
        self.check_rows(
            what, len(column.values), given.index if isinstance(given, pd.Series) else None
        )
        return column

    def values(self, role: str, given: Any) -> Any:
        """An array (datasets or 1, rows) from a column name, a scalar, a vector or a matrix."""
        what = describe(role, given)
        if role == "cluster" and (is_frame(given) or np.ndim(given) == 2):
            array = np.asarray(given)
            codes = _codes(read_column(array.ravel(), what)).reshape(array.shape)
            return self.matrix(what, Matrix(codes))
        if role == "cluster":
            return _codes(self.column(given, what))[None]
        if isinstance(given, str):
            return as_numbers(self.table[given], what, RowNames(self.labels))[None]
        return self.matrix(what, read_matrix(given, what))

    def matrix(self, what: str, matrix: Matrix) -> Any:
        values = matrix.values
        if values.ndim == 0:
            return np.full((1, self.n_rows), values, np.float64)
        values = values[:, None] if values.ndim == 1 else values
        n_datasets = 1 if self.names is None else len(self.names)
        if values.ndim != 2 or values.shape[1] not in (1, n_datasets):
            cells = "" if self.names is None else f", or a cell: ({self.n_rows}, {n_datasets})"
            raise ValueError(
                f"{what} has shape {values.shape}. Give one value a row: ({self.n_rows},){cells}."
            )
        if values.shape[1] == 1:
            self.check_rows(what, values.shape[0], matrix.labels)
            return np.array(values.toarray().T if is_sparse(values) else values.T)
        if matrix.names is not None:
            check_aligned(matrix.names, self.names, what)
        if values.shape[0] == 1 and what != "counts=" and not is_sparse(values):
            return np.broadcast_to(np.array(values.T), (n_datasets, self.n_rows))
        self.check_rows(what, values.shape[0], matrix.labels)
        return by_dataset(values)

    def design(self, given: Any, what: str) -> Design:
        matrix = read_matrix(given, what)
        array = matrix.values
        array = array[:, None] if array.ndim == 1 else array
        n_datasets = 1 if self.names is None else len(self.names)
        if array.ndim not in (2, 3) or (array.ndim == 3 and len(array) not in (1, n_datasets)):
            raise ValueError(
                f"{what} has shape {array.shape}. Give ({self.n_rows}, columns), or "
                f"({n_datasets}, {self.n_rows}, columns) for one design a dataset."
            )
        n_rows, n_columns = array.shape[-2:]
        self.check_rows(what, n_rows, matrix.labels)
        copied = is_sparse(array) or array.dtype != np.float64
        check_design_size(n_rows, n_columns, f"{what} has {n_columns:,} columns", built=copied)
        array = array.toarray() if is_sparse(array) else array
        array = array[None] if array.ndim == 2 else array
        array = np.asarray(array, np.float64 if len(array) == 1 else None)
        terms = tuple(f"x{i}" for i in range(n_columns))
        names = matrix.names
        if names is not None and names.is_unique and all(isinstance(x, str) for x in names):
            terms = tuple(names)
        return array_design(read_only(array), terms)


def describe(role: str, given: Any) -> str:
    return f"The {role} column {given!r}" if isinstance(given, str) else f"{role}="


def _codes(column: Column) -> np.ndarray:
    codes, _ = column.as_factor()
    return np.where(codes < 0, np.nan, codes)
