"""One column of data, in the same form whichever library it came from."""

from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.data.limits import MAX_COUNT

Kind = Literal["float", "integer", "boolean", "text", "category", "other"]


class Column(NamedTuple):
    """Numbers with NaN where missing, or codes into `levels` with -1 where missing."""

    kind: Kind
    values: np.ndarray
    levels: pd.Index | None = None

    def missing(self) -> np.ndarray:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def take(self, rows: np.ndarray | None) -> "Column":
        return self if rows is None else Column(self.kind, self.values[rows], self.levels)

    def as_factor(self) -> tuple[np.ndarray, pd.Index]:
        """Codes, and the levels that occur, in order."""
        if self.levels is None:
            codes, numbers = pd.factorize(self.values, sort=True)
            dtype = {"integer": np.int64, "boolean": bool}.get(self.kind, np.float64)
            return codes, pd.Index(numbers.astype(dtype))
        occurs = np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:] > 0
        if occurs.all():
            return self.values, self.levels
        return np.append(np.cumsum(occurs) - 1, -1)[self.values], self.levels[occurs]

    def to_pandas(self) -> Any:
        if self.levels is not None:
            return pd.Categorical.from_codes(self.values, self.levels, validate=False)
        if self.kind == "float" or self.missing().any():
            return self.values
        return self.values.astype(bool if self.kind == "boolean" else np.int64)


def read_column(values: Any, what: str) -> Column:
    """Copy a list, an array or any library's series."""
    if type(values).__module__.partition(".")[0] in ("polars", "pyarrow", "narwhals"):
        return _from_narwhals(values, what)
    if isinstance(values, np.ma.MaskedArray):
        values = pd.Series(values)
    elif isinstance(values, list | tuple) and not np.ndim(values[:1]) > 1:
        return _from_objects(np.fromiter(values, object))  # NumPy would make text of [1, "a"]
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(values)
        return Column("category", categorical.codes.astype(np.intp), categorical.categories)
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        return _from_narwhals(pd.array(values).__arrow_array__(), what)
    if isinstance(dtype, pd.api.extensions.ExtensionDtype):
        if dtype.kind == "f":
            return Column("float", values.to_numpy(np.float64, na_value=np.nan, copy=True))
        return _from_objects(values)
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{what} must hold one value a row, but its shape is {array.shape}.")
    if array.dtype.kind == "f":
        return Column("float", array.astype(np.float64))
    if array.dtype.kind in "ib" or (array.dtype.kind == "u" and array.itemsize < 8):
        return Column("boolean" if array.dtype == bool else "integer", array.astype(np.int64))
    if array.dtype.kind == "c":
        raise ValueError(f"{what} holds complex numbers. Give real ones.")
    return _from_objects(array.astype(str) if array.dtype.kind == "S" else array)


def _from_narwhals(values: Any, what: str) -> Column:
    import narwhals.stable.v2 as nw

    if type(values).__module__.startswith("pyarrow"):
        import pyarrow as pa

        values = pa.chunked_array(getattr(values, "chunks", [values]), values.type)
        values = values.unify_dictionaries()
    series = nw.from_native(values, series_only=True)
    if series.dtype in (nw.Categorical, nw.Enum):
        codes, levels = _from_objects(np.array(series.to_list(), object)).as_factor()
        if not nw.is_ordered_categorical(series):  # its order is then only that of storage
            return Column("category", codes, levels)
        order = pd.Index(series.cat.get_categories().to_list())
        return Column("category", np.append(order.get_indexer(levels), -1)[codes], order)
    if series.dtype.is_integer() and series.null_count():
        return _from_objects(np.array(series.to_list(), object))
    return read_column(series.to_numpy(), what)


def _from_objects(values: Any) -> Column:
    """Classify by the distinct values, so that the work a row is one hash."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise ValueError(f"A column must hold numbers or labels, one a cell ({error}).") from None
    if distinct.dtype.kind in "mM":
        levels, kind = pd.Index(distinct), "other"
    else:
        distinct = np.asarray(distinct, dtype=object)
        inferred = pd.api.types.infer_dtype(distinct)
        if inferred == "integer" and np.abs(distinct).max() > MAX_COUNT:
            levels, kind = pd.Index(distinct), "category"  # identifiers that floats would merge
        elif inferred != "string" and all(
            isinstance(value, Real | Decimal | np.bool_) for value in distinct
        ):
            numbers = np.append(distinct.astype(np.float64), np.nan)[codes]
            kinds: dict[str, Kind] = {"integer": "integer", "boolean": "boolean"}
            return Column(kinds.get(inferred, "float"), numbers)
        elif inferred in ("date", "datetime"):
            levels, kind = pd.Index(pd.to_datetime(distinct)), "other"
        else:
            if inferred != "string":
                merged, distinct = pd.factorize(np.array([str(x) for x in distinct], object))
                codes = np.append(merged, -1)[codes]
            levels, kind = pd.Index(distinct, dtype=object), "text"
    order = levels.argsort()
    return Column(kind, np.append(np.argsort(order), -1)[codes], levels[order])  # type: ignore[arg-type]


def match_levels(levels: pd.Index, known: pd.Index) -> np.ndarray:
    """Where each level is in `known`, or -1. The number 3 and the text "3" are one level."""
    found = known.get_indexer(levels)
    if (found < 0).any():
        as_text = known.astype(str)
        if as_text.is_unique:
            found = np.where(found < 0, as_text.get_indexer(levels.astype(str)), found)
    return found


def plain(value: Any) -> Any:
    """A value as Python would print it, without NumPy's type round it."""
    if isinstance(value, tuple):
        return tuple(plain(item) for item in value)
    return value.item() if isinstance(value, np.generic) else value
