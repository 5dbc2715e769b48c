"""CSV, TSV, Excel and Parquet files as frames."""

import gzip
import os
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxcount.data.table import suggest
from jaxcount.files.columns import Cells, Kind, encode, read_column, split_open_bins
from jaxcount.files.grid import Grid, sheet_grid, text_grid
from jaxcount.files.layout import find_layout
from jaxcount.files.notes import reading
from jaxcount.files.numerals import Marks

FilePath = str | os.PathLike[str]
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive; Excel's older container


class Dialect(TypedDict, total=False):
    """What is otherwise found from the file. `read_table` describes each."""

    sheet: str | None
    header: int | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    na: Collection[str] | None


def read_table(
    path: FilePath,
    *,
    columns: Iterable[str] | None = None,
    text: Iterable[str] = (),
    counts: str | None = None,
    **dialect: Unpack[Dialect],
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file, whatever its name ends in.

    Args:
        columns: Those to read and check; all by default. Each is found in any letter case, and is
            named as it is here.
        text: Columns that are labels, to be kept as they are written.
        counts: A column of counts that may have an open bin, such as "12+". It gets the bin's
            lower bound, and a new column, `<counts>_censored`, marks those rows.
        sheet: A worksheet's name. By default, the first that holds numbers.
        header: The number of the row of column names, counted from 1.
        delimiter, decimal, encoding: Such as ";", "," and "cp1251".
        na: The spellings of a missing value, in place of "NA", "n/a" and the like.

    Raises:
        ValueError: For a cell that is stray or has two readings, naming its row and column.
    """
    source = open_table(path, **dialect)
    wanted = [] if columns is None else listed(columns)
    kinds: dict[str, Kind] = dict.fromkeys(wanted, "value")
    kinds |= dict.fromkeys(listed(text), "text")
    kinds |= {counts: "count"} if counts else {}
    if columns is None:
        asked = {source.find(name): name for name in kinds}
        names = [asked.get(i, name) for i, name in enumerate(source.names) if name]
        kinds = {name: kinds.get(name, "value") for name in names}
    return source.frame(kinds).reset_index(drop=True)


def listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def fold(name: str) -> str:
    """The form in which two spellings of a column's name are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass(frozen=True)
class Source:
    """An open table, whose columns are read as they are asked for."""

    title: str
    names: Sequence[str]  # "" where a column has none
    rows: np.ndarray  # counted from 1, as a spreadsheet shows them
    content: Grid | pa.Table
    decimal: str | None = None
    na: Collection[str] | None = None

    def find(self, name: str) -> int:
        found = [i for i, each in enumerate(self.names) if each == name]
        found = found or [i for i, each in enumerate(self.names) if fold(each) == fold(name)]
        if not found:
            choices = suggest(name, filter(None, self.names))
            raise ValueError(f"{self.title} has no column {name!r}. {choices}")
        if len(found) > 1:
            raise ValueError(f"{self.title} has several columns named {name!r}. Rename them.")
        return found[0]

    def frame(self, kinds: Mapping[str, Kind]) -> pd.DataFrame:
        """The named columns, indexed by their rows in the file."""
        columns: dict[str, Any] = {}
        unique = {name: i for i, name in enumerate(self.names)}
        unique = unique if len(unique) == len(self.names) else {}
        for name, kind in kinds.items():
            position = unique[name] if name in unique else self.find(name)
            if kind == "count" and self.is_text(position):
                cells, censored = split_open_bins(self.cells([position]))
                columns[name] = read_column(cells, kind, self.marks)
                columns |= {f"{name}_censored": censored} if censored.any() else {}
            else:
                columns[name] = self.column(position, kind)
        return pd.DataFrame(columns, index=self.rows, copy=False)

    def head(self, n_rows: int) -> "Source":
        return replace(self, rows=self.rows[:n_rows])

    def is_text(self, position: int) -> bool:
        if isinstance(self.content, Grid):
            return True
        return self.content.schema.types[position] in (pa.string(), pa.large_string())

    def column(self, position: int, kind: Kind) -> Any:
        if isinstance(self.content, Grid):
            return read_column(self.cells([position]), kind, self.marks)
        column = self.content.column(position)  # whose type is already known
        if kind != "text":
            return column.to_pandas().array
        return np.array([None if x is None else str(x) for x in column.to_pylist()], object)

    def cells(self, positions: Sequence[int]) -> Cells:
        """The cells of some columns, row after row."""

        def place(cell: int) -> str:
            row, column = divmod(cell, len(positions))
            name = self.names[positions[column]] or positions[column] + 1
            return f"In {self.title}, row {self.rows[row]} of column {name!r}"

        if not isinstance(self.content, Grid):
            texts = self.content.column(positions[0]).fill_null("").combine_chunks()
            return encode(texts, None, self.na, place)
        index = self.content.locate(self.rows - 1, np.array(positions, np.intp)).ravel()
        stored = None if self.content.stored is None else self.content.stored[index]
        return encode(self.content.cells.take(index), stored, self.na, place)

    @property
    def marks(self) -> Marks:
        grid = self.content

        def elsewhere() -> pa.Array:
            if not isinstance(grid, Grid):
                return pa.array([], pa.string())
            index = grid.locate(self.rows[:200] - 1, np.arange(len(self.names))).ravel()
            if grid.stored is not None:  # a stored number says nothing of how people type them
                index = index[np.isnan(grid.stored[index])]
            return grid.cells.take(index)

        return Marks(self.decimal, isinstance(grid, Grid) and grid.delimiter == ",", elsewhere)


def open_table(path: FilePath, **dialect: Unpack[Dialect]) -> Source:
    # The libraries get bytes, so that none of them can take the path for a pattern or a URL.
    return parse_table(Path(path).expanduser().read_bytes(), os.fspath(path), **dialect)


def parse_table(
    content: bytes,
    title: str,
    *,
    sheet: str | None = None,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na: Collection[str] | None = None,
) -> Source:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= must be '.' or ',', not {decimal!r}.")
    content = unpack(content, title)
    if content.startswith(b"PAR1") and b"\x00" in content[:1024]:
        return _parquet(content, title)
    if content.startswith(_WORKBOOKS):
        grid = sheet_grid(content, title, sheet)
    elif sheet is not None:
        raise ValueError(f"{title} is not a workbook, so it has no sheets. Leave out sheet=.")
    else:
        grid = text_grid(content, title, encoding, delimiter)
    names, rows = find_layout(grid, title, header)
    return Source(title, names, rows + 1, grid, decimal, None if na is None else listed(na))


def unpack(content: bytes, title: FilePath) -> bytes:
    with reading(title, OSError, EOFError, zlib.error):
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def _parquet(content: bytes, title: str) -> Source:
    from pyarrow.parquet import ParquetFile

    with reading(title, pa.ArrowException, OSError):
        table = ParquetFile(pa.BufferReader(content)).read()
    # pandas writes an index with no name under a name of this form.
    names = ["" if x.startswith("__index_level_") else x.strip() for x in table.column_names]
    return Source(title, names, np.arange(1, table.num_rows + 1), table)
