"""The caller's frame: columns read by name, and rows named in messages."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.data.columns import Column, plain, read_column


class RowNames(NamedTuple):
    """Names a held row by its position in the input, and by its index label if it has one."""

    labels: pd.Index | None = None
    positions: np.ndarray | None = None

    def __call__(self, row: Any) -> str:
        position = int(row if self.positions is None else self.positions[row])
        label = position if self.labels is None else plain(self.labels[position])
        return f"row {position}" + ("" if label == position else f" (index {label!r})")


class Table:
    """A pandas, polars or pyarrow frame, or a dict. Only the columns asked for are converted."""

    def __init__(self, data: Any, what: str = "data") -> None:
        self.what = what
        self.labels = data.index if isinstance(data, pd.DataFrame) else None
        self._read: dict[str, Column] = {}
        self.n_rows: int | None = None
        if data is None:
            keys = []
        elif isinstance(data, Mapping):
            keys = list(data)
            self.n_rows = max((len(x) for x in data.values() if _is_sized(x)), default=1)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys, self.n_rows = list(data.dtype.names), len(data)
        else:
            data = data if isinstance(data, pd.DataFrame) else _other_frame(data, what)
            keys, self.n_rows = list(data.columns), len(data)
        self._data = data
        self._keys = {normal(str(key)): key for key in keys}
        self.names = tuple(self._keys)

    def __contains__(self, name: str) -> bool:
        return normal(name) in self._keys

    def __getitem__(self, name: str) -> Column:
        name = normal(name)
        if name not in self._read:
            self._read[name] = self._read_column(name)
        return self._read[name]

    def _read_column(self, name: str) -> Column:
        if self._data is None:
            raise ValueError(f"Column {name!r} is used, but no {self.what} was given.")
        if name not in self._keys:
            raise ValueError(f"The {self.what} has no column {name!r}. {suggest(name, self.names)}")
        values = self._data[self._keys[name]]
        if isinstance(values, pd.DataFrame):
            raise ValueError(f"The {self.what} has several columns named {name!r}. Rename them.")
        if isinstance(self._data, Mapping):
            values = values if _is_sized(values) else [values] * (self.n_rows or 1)
            if isinstance(values, pd.Series) and len(values) == self.n_rows:
                self.labels = check_aligned(values.index, self.labels, f"Column {name!r}")
        column = read_column(values, f"Column {name!r}")
        if len(column.values) != self.n_rows:
            raise ValueError(
                f"Column {name!r} has {len(column.values):,} values, but another has "
                f"{self.n_rows:,}. Give every column one value a row."
            )
        return column


def _is_sized(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str)


def is_frame(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def _other_frame(data: Any, what: str) -> Any:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            f"The {what} must be a pandas, polars or pyarrow frame or a dict of columns, "
            f"not a {type(data).__name__}."
        )
    return frame


def normal(name: str) -> str:
    """One spelling for accented letters, which Unicode can encode in two ways."""
    return unicodedata.normalize("NFC", name)


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice, or with the first few if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    shown = ", ".join(repr(choice) for choice in list(folded.values())[:12])
    return f"Choose from: {shown}{', ...' if len(folded) > 12 else ''}." if folded else ""


def check_aligned(labels: pd.Index, others: pd.Index | None, what: str) -> pd.Index:
    """Inputs are paired by position, so refuse labels which say that the pairing is wrong."""
    if others is None or labels.equals(others):
        return labels
    if len(labels) == len(others) and labels.nlevels == others.nlevels == 1:
        shared = labels.isin(others)
        if shared.all() or (labels.dtype.kind not in "iu" and shared.any()):
            differs = np.asarray(labels, object) != np.asarray(others, object)
            if (differs & shared).any():
                at = int(np.argmax(differs))
                raise ValueError(
                    f"{what} is labelled in a different order from the other input: position "
                    f"{at} is {plain(labels[at])!r} against {plain(others[at])!r}. Put them in "
                    "one order with .reindex(), or pass .to_numpy() to pair them by position."
                )
    return others


def as_numbers(column: Column, what: str, row_name: RowNames) -> np.ndarray:
    """The column's numbers; a cell that is not one is an error."""
    if column.levels is None:
        return column.values
    if column.kind == "other":
        raise ValueError(f"{what} holds dates or durations. Convert it to numbers, such as days.")
    numbers = np.asarray(pd.to_numeric(column.levels, errors="coerce"), dtype=np.float64)
    stray = np.append(np.isnan(numbers), False)[column.values]
    if stray.any():
        row = np.argmax(stray)
        raise ValueError(
            f"{what} must hold numbers, but {row_name(row)} is "
            f"{plain(column.levels[column.values[row]])!r}. Correct the cell, or leave it empty."
        )
    return np.append(numbers, np.nan)[column.values]
