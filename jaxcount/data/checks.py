"""Checks on values. Each takes one quick pass, and looks closer only if that finds something."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from jaxcount.data.cells import Cells, blocks, chunks, is_sparse, read_only
from jaxcount.data.columns import plain
from jaxcount.data.limits import MAX_COUNT
from jaxcount.data.table import RowNames

Rule = tuple[Callable[[np.ndarray], np.ndarray], str]  # what is wrong, and what to say

_FINITE: Rule = (np.isinf, "must be finite. Correct the value, or mark it as missing (NaN)")
_SIGN: Rule = (
    lambda x: x < 0,
    "cannot be negative. Correct the value, or mark it as missing (NaN)",
)
_RULES: dict[str, list[Rule]] = {
    "counts": [
        _FINITE,
        _SIGN,
        (
            lambda x: np.floor(x) < x,
            "must be integers. For a rate, give the integer count and its denominator as exposure=",
        ),
        (lambda x: x > np.int64(MAX_COUNT), "are limited to 2**53. Count in larger units"),
    ],
    "exposure": [_FINITE, _SIGN],
    "weights": [_FINITE, _SIGN],
    "offset": [(np.isinf, "must be finite. For the log of a zero, use exposure=")],
    "censored": [
        (lambda x: (x != 0) & (x != 1) & (x == x), "must be true (1) or false (0). Recode it")
    ],
    "cluster": [],
    "design": [],  # only marks the rows that are missing from one dataset's design
}


class Place(NamedTuple):
    """Names a cell in messages."""

    what: str
    row_name: RowNames
    names: pd.Index | None = None  # of the datasets, if the values differ between them

    def __call__(self, dataset: int, row: int) -> str:
        owner = "" if self.names is None else f" of dataset {plain(self.names[dataset])!r}"
        return f"{self.row_name(row)}{owner}"


def check_values(role: str, cells: Cells, place: Place) -> Cells:
    """Refuse what `role` cannot hold, and note whether any value is missing."""
    values = cells.values
    stored = values.data[None] if is_sparse(values) else values
    gaps = False
    for block in (stored[where] for where in blocks(stored)):
        low, high = block.min(), block.max()
        extremes = np.array([low, high])
        if np.isnan(low):
            gaps, extremes = True, block
        whole = role not in ("counts", "censored") or block.dtype.kind != "f"
        suspect = extremes if whole or (np.floor(block) == block).all() else block
        if any(is_wrong(suspect).any() for is_wrong, _ in _RULES[role]):
            _refuse_first(role, cells, place)
    return cells._replace(gaps=gaps)


def _refuse_first(role: str, cells: Cells, place: Place) -> NoReturn:
    for datasets in chunks(*cells.values.shape):
        block = cells.values[datasets]
        block = block.toarray() if is_sparse(block) else block
        wrong = np.stack([is_wrong(block) for is_wrong, _ in _RULES[role]], axis=-1)
        if wrong.any():
            dataset, row, rule = np.unravel_index(np.argmax(wrong), wrong.shape)
            raise ValueError(
                f"{place.what} is {plain(block[dataset, row])!r} in "
                f"{place(datasets[dataset], int(row))}, but {role} {_RULES[role][rule][1]}."
            )
    raise AssertionError("the quick pass and the close one disagree")


def compact_counts(cells: Cells) -> tuple[Cells, np.ndarray]:
    """Checked counts in a form that is quick to take datasets from, and each one's largest."""
    values = cells.values
    if is_sparse(values):
        largest = np.zeros(values.shape[0])
        filled = np.diff(values.indptr) > 0
        largest[filled] = np.fmax.reduceat(values.data, values.indptr[:-1][filled])
        return cells, np.nan_to_num(largest)
    if not (cells.shared or isinstance(values, np.memmap)):
        # A private copy in the narrowest type: the caller may go on to reuse the array.
        values = values.astype(
            values.dtype if cells.gaps else np.min_scalar_type(int(values.max()))
        )
        cells = cells._replace(values=read_only(np.ascontiguousarray(values)))
    largest = np.fmax.reduce(values, axis=1) if cells.gaps else values.max(axis=1)
    return cells, np.nan_to_num(largest.astype(np.float64))


def check_possible(cells: Mapping[str, Cells], positive: bool, place: Place, exposure: str) -> None:
    """Refuse counts that no parameters could give."""
    counts = cells["counts"]
    if "exposure" in cells and cells["exposure"].shared:
        unexposed = not cells["exposure"].take(np.zeros(1, int)).all()
    else:
        unexposed = "exposure" in cells
    if not (positive or unexposed):
        return
    for datasets in chunks(*counts.values.shape):
        block = counts.take(datasets)
        if unexposed and (wrong := (block > 0) & (cells["exposure"].take(datasets) == 0)).any():
            dataset, row = np.argwhere(wrong)[0]
            raise ValueError(
                f"{exposure} is 0 in {place(datasets[dataset], row)}, where the count is "
                f"{block[dataset, row]:.0f}. A positive count is impossible at zero exposure: "
                "correct the exposure or drop the row."
            )
        wrong = positive & (block == 0)
        for role in {"exposure", "weights"} & cells.keys():
            wrong &= cells[role].take(datasets) > 0
        if wrong.any():
            dataset, row = np.argwhere(wrong)[0]
            raise ValueError(
                f"{place.what} is 0 in {place(datasets[dataset], row)}, but a zero-truncated "
                "family needs positive counts. Drop the zeros, or use a hurdle family."
            )


def missing_design_rows(
    array: np.ndarray, terms: tuple[str, ...], place: Place
) -> np.ndarray | None:
    """Which rows (datasets or 1, rows) of a design hold NaN, if any. An infinity is refused."""
    if array.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        if np.isfinite(np.einsum("drp->", array)):
            return None
        suspect = np.nonzero(~np.isfinite(np.einsum("drp->dr", array)))
    rows = array[suspect]
    if np.isinf(rows).any():
        at, column = np.argwhere(np.isinf(rows))[0]
        raise ValueError(
            f"Column {terms[column]} of {place.what} is infinite in "
            f"{place(suspect[0][at], suspect[1][at])}. Correct it, or mark it as missing (NaN)."
        )
    missing = np.zeros(array.shape[:2], bool)
    missing[suspect] = np.isnan(rows).any(axis=1)
    return missing if missing.any() else None
