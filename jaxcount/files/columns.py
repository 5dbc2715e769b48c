"""Cells to numbers or labels. The work is done on the distinct texts."""

import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxcount.files.notes import note
from jaxcount.files.numerals import PROBE, Marks, is_ascii, is_number_like, matches, read_numbers

# "value": numbers if it looks so; "factor": the same, but text where that fails; "count": numbers
# and open bins; "name": text that is checked for slips; "text": text as it is.
Kind = Literal["value", "factor", "count", "name", "text"]

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# Not "-" or "none", which in a table of counts often mean zero.
_MISSING_NUMBER = ("na", "Na", "N/a", "n.a.", "N.A.", "NAN", "Null", "None", ".", r"\N", "missing")
_IDENTIFIER = r"^0\d+$|^\d{17,}$"  # a number would lose the zeros, or the last digits
_OPEN_BIN = re.compile(r"(>=|=>|≥|⩾|>)\s*(\d+)|(\d+)\s*(?:\+|or more|and over|and above)", re.I)
_RARE = 5  # a spelling this many times rarer than its twin is taken for a slip


class Cells(NamedTuple):
    """Cells as codes into their distinct texts."""

    codes: np.ndarray
    texts: pa.Array
    missing: np.ndarray  # for each text; the next is for each text too
    absent: np.ndarray  # missing if the column holds numbers, where more spellings mean that
    stored: np.ndarray | None  # for each cell, its value if a worksheet holds it as a number
    place: Callable[[int], str]  # names a cell

    def first(self, chosen: Any) -> str:
        """The name of the first cell that holds one of the chosen texts."""
        wanted = np.zeros(len(self.texts), bool)
        wanted[chosen] = True
        return self.place(int(np.argmax(wanted[self.codes])))


def encode(
    cells: pa.Array,
    stored: np.ndarray | None,
    na: Collection[str] | None,
    place: Callable[[int], str],
) -> Cells:
    encoded = cells.dictionary_encode()
    texts = encoded.dictionary

    def among(spellings: Collection[str]) -> np.ndarray:
        return pc.is_in(texts, pa.array(spellings, texts.type)).to_numpy(zero_copy_only=False)

    missing = among(["", *(MISSING if na is None else na)])
    absent = missing | among(_MISSING_NUMBER) if na is None else missing
    return Cells(encoded.indices.to_numpy(), texts, missing, absent, stored, place)


def read_column(cells: Cells, kind: Kind, marks: Marks) -> Any:
    if kind in ("name", "text"):
        return as_labels(cells, checked=kind == "name")
    if kind != "count" and not _holds_numbers(cells):
        words = set(pc.utf8_lower(cells.texts.filter(~cells.missing)[:7]).to_pylist())
        if words and words <= {"true", "false"}:
            flags = matches(cells.texts, "(?i)true")[cells.codes]
            gaps = cells.missing[cells.codes]
            return pd.arrays.BooleanArray(flags, gaps) if gaps.any() else flags
        return as_labels(cells, checked=True)
    if kind != "factor":
        return as_numbers(cells, marks)
    try:
        numbers = as_numbers(cells, marks)
    except ValueError:
        return as_labels(cells, checked=True)
    merged = pd.Series(numbers).nunique() < (~cells.absent).sum()  # as 1.1 and 1.10 would be
    return as_labels(cells, checked=True) if merged else numbers


def _holds_numbers(cells: Cells) -> bool:
    if matches(cells.texts[:PROBE], r"^-?\d+[.,]\d+$").sum() > PROBE // 2:
        return True
    like = is_number_like(cells.texts)
    words = ~(like | cells.absent)
    if not words.any():
        whole = pc.all(pc.utf8_is_digit(cells.texts.filter(like))).as_py()
        return bool(like.any() or cells.missing.all()) and not (
            whole and matches(cells.texts, _IDENTIFIER).any()
        )
    tally = np.bincount(cells.codes, minlength=len(like))
    return tally[like].sum() > tally[words].sum() or like.sum() > 3 * words.sum()


def as_numbers(cells: Cells, marks: Marks) -> np.ndarray:
    """Integers if every cell is whole, else floats with NaN where missing."""
    codes, texts, stored = cells.codes, cells.texts, cells.stored
    written = ~cells.absent
    if stored is not None:
        written &= np.bincount(codes[np.isnan(stored)], minlength=len(texts)) > 0
    at = np.flatnonzero(written)
    numbers = np.full(len(texts), np.nan)
    numbers[at] = read_numbers(texts.take(at), marks, lambda i: cells.first(at[i]))
    if (stray := written & np.isnan(numbers)).any():
        text = texts[int(np.argmax(stray))].as_py()
        raise ValueError(
            f"{cells.first(stray)} is {text!r}, which is not a number like the rest. Correct the "
            "cell, delete a row that is not data, or list it in na= if it means missing. For a "
            "column of labels, use text=."
        )
    if stored is None:
        return _narrowed(numbers)[codes]
    return _narrowed(np.where(np.isnan(stored) | cells.absent[codes], numbers[codes], stored))


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    whole = (np.abs(numbers) <= 2**53).all() and (np.floor(numbers) == numbers).all()
    return numbers.astype(np.int64) if whole else numbers


def as_labels(cells: Cells, *, checked: bool) -> np.ndarray:
    labels = np.array(cells.texts.to_pylist(), object)
    if not is_ascii(cells.texts):
        labels = np.array([unicodedata.normalize("NFC", label) for label in labels], object)
    if checked:
        _check_spellings(cells, labels)
    labels[cells.missing] = None
    return labels[cells.codes]


def _check_spellings(cells: Cells, labels: np.ndarray) -> None:
    """Labels that differ only in case, width, spaces or a full stop are likely meant as one."""
    folded = pc.utf8_lower(pc.utf8_normalize(cells.texts, "NFKD"))
    groups = pc.replace_substring_regex(folded, r"\s|\.$", "").dictionary_encode().indices
    if len(labels) == 0 or pc.max(groups).as_py() == len(labels) - 1:
        return
    tally = pd.DataFrame({"group": groups, "label": labels, "n": np.bincount(cells.codes)})
    tally = tally[~cells.missing].groupby(["group", "label"], as_index=False).sum()
    tally = tally.sort_values("n", ascending=False, kind="stable")
    usual = tally.groupby("group").transform("first")
    twins = (tally["n"] / usual["n"])[tally["label"] != usual["label"]]
    if twins.empty:
        return
    odd = twins.idxmin()
    found = (
        f"{cells.first(labels == tally['label'][odd])} is {tally['label'][odd]!r}, where other "
        f"rows have {usual['label'][odd]!r}."
    )
    if twins[odd] * _RARE <= 1:
        raise ValueError(f"{found} Spell them alike, or use text= if they are different labels.")
    note(f"{found} They are kept apart, so spell them alike if they are one label.")


def split_open_bins(cells: Cells) -> tuple[Cells, np.ndarray]:
    """The cells with each of "12+", ">=12" and ">11" as 12, and which cells those were."""
    texts = cells.texts.to_pylist()
    is_open = np.zeros(len(texts), bool)
    for i, text in enumerate(texts):
        if found := _OPEN_BIN.fullmatch(text):
            texts[i], is_open[i] = str(int(found[2] or found[3]) + (found[1] == ">")), True
    return cells._replace(texts=pa.array(texts, cells.texts.type)), is_open[cells.codes]
