"""Where the table is in a grid: its header, and which rows are data."""

import re
import unicodedata
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxcount.files.grid import Grid
from jaxcount.files.notes import note
from jaxcount.files.numerals import is_number_like, plain_digits, read_with

_HEAD = 200  # rows among which the header is sought
_SUMMARY = re.compile(r"(grand |overall )?(totals?|sum|mean|average)")
_TOTALS = ("Total", "TOTAL", "total", "Totals", "Subtotal", "SUBTOTAL", "subtotal")
# These may also be the names of places, so their rows must add up.
_SUM_WORDS = {"summe", "gesamt", "totale", "totaal", "somme", "suma", "итого", "合計", "合计"}


class Layout(NamedTuple):
    names: list[str]  # "" where a column has none
    rows: np.ndarray  # of the grid


def find_layout(grid: Grid, title: str, header: int | None) -> Layout:
    filled, widths = grid.filled()
    rows = np.flatnonzero(filled)
    if not len(rows):
        raise ValueError(f"{title} is empty.")
    if header is not None and header - 1 not in rows:
        raise ValueError(f"header={header} names a row of {title} that is empty. The first is 1.")
    top = _find_header(grid, title, rows[:_HEAD], filled) if header is None else header - 1
    names = [" ".join(unicodedata.normalize("NFC", name).split()) for name in grid.row(top)]
    rows = _without_footnotes(grid, title, rows[rows > top], filled, len(names))
    if not len(rows):
        raise ValueError(f"{title} has no rows of data below its header, which is row {top + 1}.")
    if grid.delimiter in (" ", "\t") and (widths[rows] == len(names) + 1).all():
        names.insert(0, "")  # R's write.table gives the row names no heading
    _check_lengths(grid, title, rows, widths, names)
    return Layout(names, _without_totals(grid, title, rows, len(names)))


def _numbers_in(grid: Grid, row: int) -> int:
    return int(is_number_like(grid.cells[grid.starts[row] : grid.starts[row + 1]]).sum())


def _find_header(grid: Grid, title: str, head: np.ndarray, filled: np.ndarray) -> int:
    """The first row that is as full as the data, unless a better row of names adjoins it."""
    typical = np.sort(filled[head])[len(head) // 2]
    first = grid.cells.take(grid.starts[head]).to_pylist()
    fullness = filled[head] + np.array([cell == "" for cell in first])  # a corner is often blank
    at = int(np.argmax(fullness >= typical))
    if at and _numbers_in(grid, head[at]) and not _numbers_in(grid, head[at - 1]):
        at -= filled[head[at - 1]] > 1 and head[at - 1] == head[at] - 1
    top = head[at]
    below = grid.cells[grid.starts[top] : grid.starts[head[-1] + 1]][:10_000]
    # In a table of nothing but text, no row of names can be told from the data.
    for above, row in pairwise(head[at:] if is_number_like(below).any() else ()):
        apart = row > above + 1 or grid.row(above)[0].startswith(("#", "sep=", "```"))
        if not (apart or filled[row] > filled[above]) or _numbers_in(grid, row):
            break
        top = row
    if _numbers_in(grid, top) == filled[top] and (grid.row(top)[0] or filled[top] == 1):
        raise ValueError(
            f"Row {top + 1} of {title} holds only numbers, so the table seems to have no header. "
            f"Add a row of column names, or give header={top + 1} if these are the names."
        )
    return int(top)


def _without_footnotes(
    grid: Grid, title: str, rows: np.ndarray, filled: np.ndarray, width: int
) -> np.ndarray:
    end = len(rows)
    while end and filled[last := rows[end - 1]] == 1 and not _numbers_in(grid, last):
        cells = grid.row(last)
        if not (cells[0] == "```" or (cells[0] and width > 1 and " " in cells[0])):
            break
        end -= 1
    if 0 < end < len(rows):
        shown = grid.row(rows[end])[0][:40]
        note(f"Left out the notes below the table in {title}, from row {rows[end] + 1}: {shown!r}.")
    return rows[:end]


def _check_lengths(
    grid: Grid, title: str, rows: np.ndarray, widths: np.ndarray, names: list[str]
) -> None:
    """A row of another length may have its values under the wrong names."""
    lengths = np.diff(grid.starts)[rows]
    wrong = widths[rows] > len(names)
    named = max(i + 1 for i, name in enumerate(names) if name)
    if (short := lengths < named).any():  # which is harmless if it lacks only closing remarks
        sample = grid.locate(rows[~short][:_HEAD], np.arange(named))
        numeric = is_number_like(grid.cells.take(sample.ravel())).reshape(sample.shape).any(axis=0)
        wrong |= lengths <= np.flatnonzero(numeric).max(initial=-1)
    if wrong.any():
        at = np.argmax(wrong)
        raise ValueError(
            f"Row {rows[at] + 1} of {title} has {lengths[at]} cells, but the header has "
            f"{len(names)}. Give each row a cell for every column, with quotation marks round any "
            f"that holds {grid.delimiter!r}; or correct the reading with delimiter= or header=."
        )


def _without_totals(grid: Grid, title: str, rows: np.ndarray, width: int) -> np.ndarray:
    while len(rows) > 1 and _ends_in_totals(grid, rows, width):
        note(f"Left out row {rows[-1] + 1} of {title}, which sums up the rows above it.")
        rows = rows[:-1]
    body = grid.cells[grid.starts[rows[0]] : grid.starts[rows[-1] + 1]]
    if (at := pc.is_in(body, pa.array(_TOTALS, body.type)).index(True).as_py()) >= 0:
        row = np.searchsorted(grid.starts, grid.starts[rows[0]] + at, "right")
        note(
            f"Row {row} of {title} says {body[at].as_py()!r}, and is read as data. Delete any row "
            "that sums up others."
        )
    return rows


def _ends_in_totals(grid: Grid, rows: np.ndarray, width: int) -> bool:
    """Whether the last row alone is labelled as a summary, or lacks its label and holds sums."""
    last = grid.cells.take(grid.locate(rows[-1:], np.arange(width))[0])
    numeric, cells = is_number_like(last), np.array(last.to_pylist(), object)

    def above(columns: Any) -> pa.Array:
        return grid.cells.take(grid.locate(rows[:-1], np.array(columns, np.intp)).ravel())

    labels = {i: cells[i].casefold().rstrip(":.") for i in np.flatnonzero(~numeric) if cells[i]}
    for column, label in labels.items():
        if _SUMMARY.fullmatch(label):
            return above([column]).index(cells[column]).as_py() < 0
    if not numeric.any() or not _SUM_WORDS.issuperset(labels.values()):
        return False
    lengths = pc.binary_length(above(np.flatnonzero(cells == ""))).to_numpy()
    if not (labels or lengths.reshape(len(rows) - 1, -1).all(axis=0).any()):
        return False
    addends = plain_digits(above(np.flatnonzero(numeric)))
    for mark in ".,":
        values = read_with(addends, mark).reshape(len(rows) - 1, -1)
        totals = read_with(plain_digits(last), mark)[numeric]
        several = ((values > 0).sum(axis=0) > 2).any()  # or a small count might match by chance
        if several and np.allclose(np.nansum(values, axis=0), totals, rtol=1e-6):
            return True
    return False
