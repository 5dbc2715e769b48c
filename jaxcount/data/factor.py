"""An expression evaluated on the training rows, ready to be applied to other rows."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.data import limits
from jaxcount.data.columns import Column, match_levels, plain, read_column
from jaxcount.data.contrasts import read_contrasts
from jaxcount.data.expression import Expression, Marked, State, evaluate
from jaxcount.data.table import RowNames

_NUMBER = re.compile(r"\s*[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?\s*")
_NEARLY_ALL = 2 / 3


class Factor(NamedTuple):
    """Numbers of shape (rows, columns), or codes of shape (rows,) into `levels`."""

    expression: Expression
    values: np.ndarray
    state: State
    fields: tuple[str, ...] = ()  # of a basis with several columns
    spans_intercept: bool = False
    levels: pd.Index | None = None
    contrasts: Any = None  # formulaic's


def learn_factor(
    expression: Expression,
    columns: Mapping[str, Column],
    n_rows: int,
    row_name: RowNames,
    state: State | None = None,
) -> Factor:
    """Evaluate on rows that have no missing value; with a `state`, apply it instead of learning."""
    state = {} if state is None else state
    try:
        result = evaluate(expression, [columns[name] for name in expression.columns], state)
    except ValueError:
        for name in expression.columns:  # a stray cell is the likeliest cause
            _check_not_numbers(name, columns[name], row_name)
        raise
    marked = result if isinstance(result, Marked) else None
    metadata = getattr(result, "__formulaic_metadata__", None)
    result = marked.data if marked else getattr(result, "__wrapped__", result)
    if isinstance(result, dict) or (not isinstance(result, Column) and np.ndim(result) == 2):
        fields = getattr(metadata, "column_names", None)
        if isinstance(result, dict):
            fields, result = tuple(result), np.column_stack(list(result.values()))
        values = np.asarray(result, dtype=np.float64)
        fields = tuple(map(str, fields or range(values.shape[1])))
        factor = Factor(
            expression, values, state, fields, bool(metadata and metadata.spans_intercept)
        )
    else:
        if np.isscalar(result):
            result = np.full(n_rows, result)
        column = result if isinstance(result, Column) else read_column(result, expression.label)
        if marked or column.levels is not None:
            factor = _categorical(expression, column, state, marked, row_name)
        else:
            factor = Factor(expression, np.asarray(column.values, np.float64)[:, None], state)
    if len(factor.values) != n_rows or (marked and factor.levels is None):
        raise ValueError(f"{expression.label} must give one value a row.")
    return factor


def _categorical(
    expression: Expression, column: Column, state: State, marked: Marked | None, row_name: RowNames
) -> Factor:
    codes, levels = column.as_factor()
    if marked and marked.levels is not None:
        listed = pd.Index(list(marked.levels)).unique()
        codes = recode(codes, levels, listed, expression.label, row_name)
        codes, levels = Column("category", codes, listed).as_factor()
    contrasts = read_contrasts(marked.contrasts if marked else None, expression.label)
    return Factor(expression, codes, state, (), True, levels, contrasts)


def recode(
    codes: np.ndarray, levels: pd.Index, known: pd.Index, label: str, row_name: RowNames
) -> np.ndarray:
    """Codes into `levels` as codes into `known`. A level that is not there is an error."""
    recoded = np.append(match_levels(levels, known), -1)[codes]
    if (unseen := (recoded < 0) & (codes >= 0)).any():
        row = np.argmax(unseen)
        shown = ", ".join(repr(plain(level)) for level in known[:12])
        raise ValueError(
            f"{label} has the unseen level {plain(levels[codes[row]])!r} in {row_name(row)}. "
            f"Use one of: {shown}{', ...' if len(known) > 12 else ''}."
        )
    return recoded


def apply_factor(
    factor: Factor, columns: Mapping[str, Column], n_rows: int, row_name: RowNames
) -> np.ndarray:
    """The factor's values on other rows: NaN, or the code -1, where a column is missing."""
    names = factor.expression.columns
    complete = np.ones(n_rows, bool)
    for name in names:
        complete &= ~columns[name].missing()
    rows = np.flatnonzero(complete)
    blank = np.nan if factor.levels is None else -1
    values = np.full((n_rows, *factor.values.shape[1:]), blank)
    if len(rows):
        positions = rows if row_name.positions is None else row_name.positions[rows]
        row_name = row_name._replace(positions=positions)
        subset = {name: columns[name].take(rows) for name in names}
        new = learn_factor(factor.expression, subset, len(rows), row_name, dict(factor.state))
        values[rows] = values_like(new, factor, row_name)
    return values


def values_like(new: Factor, factor: Factor, row_name: RowNames) -> np.ndarray:
    """The values of `new`, coded as those of `factor` are."""
    if factor.levels is None:
        return new.values
    if new.levels is None:  # a categorical column of numbers, now given as plain numbers
        codes, levels = Column("float", new.values[:, 0]).as_factor()
        if (levels % 1 == 0).all():
            levels = levels.astype(np.int64)
    else:
        codes, levels = new.values, new.levels
    return recode(codes, levels, factor.levels, factor.expression.label, row_name)


def check_finite(
    expression: Expression, values: np.ndarray, columns: Mapping[str, Column], row_name: RowNames
) -> None:
    """Refuse a value that is not finite, unless it comes from a missing cell."""
    bad = values < 0 if values.ndim == 1 else ~np.isfinite(values)
    if not bad.any():
        return
    bad = bad.reshape(len(values), -1).any(axis=1)
    for name in expression.columns:
        bad &= ~columns[name].missing()
    if not bad.any():
        return
    row = np.argmax(bad)
    inputs = {name: columns[name] for name in expression.columns if columns[name].levels is None}
    where = ", ".join(f"{name} is {column.values[row]:g}" for name, column in inputs.items())
    remedy = "Correct or drop the row, or change the transform (log1p allows zeros)."
    if expression.function == "offset":
        remedy = "Correct or drop the row, or use exposure=, which allows zeros."
    elif not expression.rowwise:
        remedy += " A column with too few distinct values cannot be scaled or given a basis."
    raise ValueError(
        f"{expression.label} is not finite in {row_name(row)}"
        f"{f', where {where}' if where else ''}. {remedy}"
    )


def check_meant_as_factor(
    factor: Factor, columns: Mapping[str, Column], row_name: RowNames
) -> None:
    """Refuse the usual accidents: numbers read as text, dates, and identifiers."""
    expression, levels = factor.expression, factor.levels
    label = expression.label
    if expression.function == "offset" and factor.values.shape[1:] != (1,):
        raise ValueError(f"{label} must be numeric, with one value a row.")
    if levels is None:
        return
    kind = columns[label].kind if expression.code is None else "category"
    if kind == "other":
        raise ValueError(
            f"Column {label!r} holds dates or durations. Convert it to numbers, such as days, "
            f"or write C({expression.source}) for a factor."
        )
    if expression.function != "C":
        for name in expression.columns:
            _check_not_numbers(name, columns[name], row_name)
    limit = limits.MAX_ID_LEVELS_IN_C if expression.function == "C" else limits.MAX_ID_LEVELS
    if len(levels) > max(limit, 0.9 * len(factor.values)):
        wrap = f" If it is meant as a factor, write C({expression.source})."
        raise ValueError(
            f"{label!r} has {len(levels):,} levels in {len(factor.values):,} rows, so it looks "
            f"like an ID column (the limit for one is {limit} levels). Leave it out of the "
            "formula, or use it as by= or cluster=."
            + (wrap if len(levels) <= limits.MAX_ID_LEVELS_IN_C else "")
        )


def _check_not_numbers(name: str, column: Column, row_name: RowNames) -> None:
    if column.kind != "text":
        return
    codes, levels = column.as_factor()
    numeric = np.array([_NUMBER.fullmatch(level) is not None for level in levels.tolist()])
    if not numeric.any():
        return
    cells = numeric[codes]
    remedy = "or wrap the column in C() if it is a factor."
    if cells.all():
        # A few whole numbers as text, such as years, are labels.
        if len(levels) > limits.MAX_ID_LEVELS or any(set(x) & set(".,") for x in levels):
            raise ValueError(
                f"Column {name!r} holds numbers as text, such as {levels[codes[0]]!r} in "
                f"{row_name(0)}. Convert it to numbers, {remedy}"
            )
    elif cells.mean() >= _NEARLY_ALL or numeric.mean() >= 0.9:
        row = np.argmin(cells)
        raise ValueError(
            f"Column {name!r} holds numbers, but {row_name(row)} is {levels[codes[row]]!r}. "
            f"Correct the cell or leave it empty, {remedy}"
        )
