"""A table with a column, or a row, for each dataset."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxcount.files.columns import Kind, as_numbers
from jaxcount.files.grid import Grid
from jaxcount.files.notes import note
from jaxcount.files.numerals import is_number_like
from jaxcount.files.samples import Samples
from jaxcount.files.table import Source, fold

# A first column under one of these headings labels the rows, though it may hold numbers.
_HEADINGS = {"", "id", "sample", "site", "plot", "station", "year", "gene", "geneid", "gene_id"}


def split_wide(
    source: Source,
    samples: Samples | None,
    covariates: Mapping[str, Kind],
    chosen: Sequence[int] | None,
    transpose: bool | None,
) -> tuple[np.ndarray, pd.DataFrame, pd.Index]:
    """The counts as observations x datasets, a frame of the observations, and the datasets."""
    names = pd.Index(source.names, dtype=object)
    numeric, text = _contents(source)
    first = int(np.argmax(numeric | text))
    taken = [source.find(name) for name in covariates]
    key, in_header = samples.best_key(names[numeric]) if samples else (names[:0], 0)
    headings = _HEADINGS | set(map(fold, samples.keys if samples else ()))
    if fold(names[first]) in headings or (in_header and names[first] not in key):
        numeric[first], text[first] = False, True
    elif numeric[first] and not (in_header or chosen or first in taken):
        text[first] = _numbers_the_rows(source, first, bool(transpose))
        numeric[first] = not text[first]
    labels = pd.Index(source.column(int(np.argmax(text)), "text")) if text.any() else None
    if transpose is None and samples:
        transpose = in_header > (0 if labels is None else samples.best_key(labels)[1])
    if transpose and in_header and (others := numeric & ~names.isin(key)).any():
        numeric &= ~others
        note(
            f"Left out {others.sum():,} column(s) of {source.title} that the table of samples "
            f"does not list; the first is {names[others][0]!r}."
        )
    numeric[taken] = False
    columns = np.flatnonzero(numeric) if chosen is None else np.array(chosen)
    if not len(columns):
        raise ValueError(f"{source.title} has no column of counts.")
    if (unnamed := names[columns] == "").any():
        raise ValueError(f"Column {columns[unnamed][0] + 1} of {source.title} needs a name.")
    values = _values(source, columns.tolist())
    rows = pd.Index(source.rows) if labels is None else labels
    if transpose:
        return values.T, pd.DataFrame(index=names[columns]), rows
    described = [name for i, name in enumerate(names) if name and text[i] and i not in taken]
    obs = source.frame({**dict.fromkeys(described, "text"), **covariates})
    return values, obs.set_axis(rows), names[columns]


def _numbers_the_rows(source: Source, column: int, transpose: bool) -> bool:
    """Whether a first column of numbers is a run such as 1, 2, 3, or the IDs of datasets."""
    cells = pd.to_numeric(pd.Series(source.column(column, "text")), errors="coerce")
    is_run = len(cells) > 3 and (cells.diff()[1:] == 1).all()
    if found := bool(is_run or (transpose and len(cells) > 20 and cells.is_unique)):
        note(f"Took the column {source.names[column]!r} of {source.title} for the rows' labels.")
    return found


def _contents(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Which columns hold mostly numbers, and which mostly text. An empty one holds neither."""
    if not isinstance(source.content, Grid):
        types = source.content.schema.types
        numeric = np.array([pa.types.is_integer(x) or pa.types.is_floating(x) for x in types])
        unnamed = np.array([not name for name in source.names])
        return numeric & ~unnamed, ~numeric
    cells = source.head(200).cells(range(len(source.names)))
    codes = cells.codes.reshape(-1, len(source.names))
    like = is_number_like(cells.texts)
    numbers, words = like[codes].sum(axis=0), (~like & ~cells.absent)[codes].sum(axis=0)
    named = np.array([bool(name) for name in source.names])
    # Counts with many a "-" or "x" must be refused by the cell, and not dropped as text.
    numeric = (numbers > 0) & (3 * numbers >= words) | (named & (numbers + words == 0))
    return numeric, (words > 0) & ~numeric


def _values(source: Source, columns: list[int]) -> np.ndarray:
    if isinstance(source.content, Grid):
        return as_numbers(source.cells(columns), source.marks).reshape(-1, len(columns))
    return np.array([source.content.column(i).to_numpy() for i in columns]).T
