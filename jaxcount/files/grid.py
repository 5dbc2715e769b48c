"""Delimited text and worksheets as rows of cells, before anything is made of them."""

import csv
import datetime
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxcount.data.table import suggest
from jaxcount.files.notes import note, reading

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_DELIMITERS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 50, 2**20
_BATCH_ROWS = 256  # so that few Python strings are alive at a time
_PADDING = " \t\r\n\x00\xa0\u2009\u200b\u202f\u3000\ufeff"


class Grid(NamedTuple):
    """Rows of any length, end to end. One empty cell follows, to stand for all absent ones."""

    cells: pa.Array  # text, without padding
    starts: np.ndarray  # (rows + 1,)
    stored: np.ndarray | None = None  # a worksheet's cells that are numbers, NaN elsewhere
    delimiter: str | None = None

    def locate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the cells are, with shape (rows, columns)."""
        index = self.starts[rows, None] + columns
        index[index >= self.starts[rows + 1, None]] = len(self.cells) - 1
        return index

    def row(self, row: int) -> list[str]:
        return self.cells[self.starts[row] : self.starts[row + 1]].to_pylist()

    def filled(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how many cells hold something, and the width up to the last that does."""
        at = np.flatnonzero(pc.binary_length(self.cells).to_numpy())
        before = np.searchsorted(at, self.starts)
        counts = np.diff(before)
        ends = np.append(at, 0)[before[1:] - 1] + 1
        return counts, np.where(counts > 0, ends - self.starts[:-1], 0)


def _batches(rows: Iterator[list[str]]) -> Iterator[pa.Array]:
    while batch := list(islice(rows, _BATCH_ROWS)):
        yield pa.array(batch, pa.large_list(pa.large_string()))


def _grid(batches: Iterable[pa.Array]) -> Grid:
    cells, lengths = [], [np.zeros(1, np.int64)]
    for lists in batches:
        cells.append(pc.utf8_trim(lists.values, _PADDING))
        lengths.append(np.diff(lists.offsets.to_numpy()))
    cells.append(pa.array([""], pa.large_string()))
    return Grid(pa.concat_arrays(cells), np.cumsum(np.concatenate(lengths)))


def text_grid(content: bytes, title: str, encoding: str | None, delimiter: str | None) -> Grid:
    if encoding is None and not content.isascii():  # the detector is slow to start
        from chardet import detect

        encoding = detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise ValueError(f"{title} is not a table. Save it as CSV, TSV, Excel or Parquet.")
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f"delimiter= must be one character, such as ';', not {delimiter!r}.")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding or "ascii")
        sample = text.read(_SAMPLE_CHARACTERS)
        delimiter = delimiter or _find_delimiter(sample)
        text.seek(0)
        text.read(sample.startswith("\ufeff"))  # a byte-order mark would hide an opening quote
        if b'"' in content or delimiter == " ":
            batches = _batches(_records(text, title, delimiter))
        else:  # with nothing quoted, splitting is all there is to do, and is much faster
            batches = _split(text, delimiter)
        return _grid(batches)._replace(delimiter=delimiter)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot decode {title} ({error}). Save it as UTF-8, or name its encoding=."
        ) from None


def _find_delimiter(sample: str) -> str:
    if declared := re.match(r'\ufeff?"?sep=(.)', sample):  # a first line that Excel obeys
        return declared[1]
    lines = [line for line in sample.split("\n") if line.strip() and not line.startswith("#")]
    lines = lines[:_SAMPLE_LINES]
    sample = "\n".join(lines)
    present = [mark for mark in _DELIMITERS if mark in sample]
    if len(present) == 1:
        return present[0]
    if not present and 2 * sum(" " in line.strip() for line in lines) <= len(lines):
        return "\t"  # there is one column, so any will do
    from clevercsv import Detector

    # A title tells nothing of the table's delimiter, and can mislead.
    sample = re.sub(r"\A(?:[^,;\t|\n]*\n)+", "", sample) if present else sample
    dialect = Detector().detect(sample, delimiters=present or [" "])
    return (dialect and dialect.delimiter) or [*present, "\t"][0]


def _split(text: io.TextIOWrapper, delimiter: str) -> Iterator[pa.Array]:
    while lines := text.readlines(_SAMPLE_CHARACTERS):
        yield pc.split_pattern(pa.array(lines, pa.large_string()), delimiter)


def _records(text: Iterable[str], title: str, delimiter: str) -> Iterator[list[str]]:
    row = 0
    try:
        for record in csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True):
            row += 1
            yield record
    except csv.Error as error:
        raise ValueError(
            f"Row {row + 1} of {title} has a quotation mark that is stray or never closed "
            f"({error}). Correct it."
        ) from None


def sheet_grid(content: bytes, title: str, sheet: str | None) -> Grid:
    """The named sheet, or else the first visible one that holds a table with numbers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with reading(title, CalamineError):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"{title} has no sheet {sheet!r}. {suggest(sheet, book.sheet_names)}")
        visible = [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
        names = visible if sheet is None else [sheet]
        rows: list[list[Any]] = []
        for name in names:
            rows = _sheet_rows(book.get_sheet_by_name(name, load_merged_cells=True))
            if len(list(islice(filter(_has_number, rows), 2))) == 2:
                break
    if len(names) > 1:
        note(f"Read the sheet {name!r} of {title}, which has {len(names)}. sheet= names another.")
    stored = [cell if type(cell) in (int, float) else np.nan for row in rows for cell in row]
    grid = _grid(_batches(list(map(_as_text, row)) for row in rows))
    return grid._replace(stored=np.array([*stored, np.nan]))


def _sheet_rows(sheet: Any) -> list[list[Any]]:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top < len(rows) and left < len(rows[top]) and isinstance(rows[top][left], str):
            for row in rows[top + 1 : bottom + 1]:  # a label merged downwards is every row's
                row[left] = rows[top][left]
    return rows


def _has_number(row: list[Any]) -> bool:
    return any(type(cell) in (int, float) or str(cell).isdecimal() for cell in row)


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, str | int | datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    return cell.value  # an error, such as #DIV/0!
