"""Recognising a frequency table: each count once, beside how often it was seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxcount.files.notes import note
from jaxcount.files.table import Source, fold

_FREQUENCY = {"frequency", "frequencies", "freq"}
_ROLES = ("censored", "exposure", "offset", "cluster")


def frequency_columns(
    source: Source, frame: pd.DataFrame, counts: str, by: Sequence[str], given: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The frame that a model reads, and the `weights=` and `censored=` that its file implies."""
    found, marks = {}, f"{counts}_censored"
    if is_open := marks in frame and marks not in source.names:
        note(f"Read {frame[marks].sum():,} row(s) of {counts!r} as lower bounds (censored).")
        found["censored"] = marks
    spare = [name for name in source.names if name and name not in frame]
    flags = [name for name in spare if fold(name) == "censored" and given["censored"] is None]
    spare = [name for name in spare if name not in flags]
    if given["weights"] is None and spare:
        known = (counts, marks, *by, *(given[role] for role in _ROLES))
        plain = all(name in known for name in frame)
        if weights := _find_weights(source.title, frame, counts, by, spare, plain, is_open):
            note(
                f"Read {source.title} as a frequency table: {weights!r} says how often each count "
                "was seen. If each row is one observation, give weights=1."
            )
            found = {"weights": weights} | ({"censored": flags[0]} if flags else {}) | found
            frame = frame.join(source.frame(dict.fromkeys([weights, *flags[:1]], "value")))
    if is_open and (also := given["censored"] or next((x for x in flags if x in frame), None)):
        if not frame[also].dropna().isin([0, 1]).all():
            raise ValueError(f"The censored column {also!r} must be true (1) or false (0).")
        frame[marks] |= frame.pop(also).astype("boolean")
    return frame, found


def _find_weights(
    title: str,
    frame: pd.DataFrame,
    counts: str,
    by: Sequence[str],
    spare: list[str],
    plain: bool,
    is_open: bool,
) -> str | None:
    """Which spare column holds the frequencies. A `plain` model has no covariates."""
    named = [name for name in spare if fold(name) in _FREQUENCY]
    if not (named or plain) or frame.duplicated().any():
        return None
    steps = frame.groupby(list(by))[counts].diff() if by else frame[counts].diff()
    listed = plain and not (steps <= 0).any()
    if len(named) == 1 and (is_open or listed or (plain and spare == named)):
        return named[0]
    if is_open and listed and len(spare) == 1:
        return spare[0]
    if is_open and listed:
        raise ValueError(
            f"{title} looks like a frequency table. Name the frequencies with weights=, as one of "
            f"{', '.join(map(repr, spare))}; or give weights=1 if each row is one observation."
        )
    if named or (listed and steps.count() > 2):
        unused = (named or spare)[0]
        note(
            f"{unused!r} is not used. If it says how often each row was seen, give it as weights=."
        )
    return None
