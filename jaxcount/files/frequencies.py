"""Recognising a frequency table: each count once, beside how often it was seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxcount.files.notes import note
from jaxcount.files.table import Source, fold

_FREQUENCY = {"frequency", "frequencies", "freq"}


def frequency_columns(
    source: Source, frame: pd.DataFrame, counts: str, by: Sequence[str], given: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The frame that a model reads, and the `weights=` and `censored=` that its file implies."""
    found, marks = {}, f"{counts}_censored"
    is_open = marks in frame and marks not in source.names
    if is_open:
        found["censored"] = marks
        if given["censored"] is not None:
            frame[marks] |= frame[given["censored"]].astype("boolean")
            frame = frame if given["censored"] == marks else frame.drop(columns=given["censored"])
        note(f"Read {frame[marks].sum():,} row(s) of {counts!r} as lower bounds (censored).")
    spare = [name for name in source.names if name and name not in frame]
    named = [name for name in spare if fold(name) in _FREQUENCY]
    if given["weights"] is not None or not (named or is_open) or frame.duplicated().any():
        return frame, found

    flags = [name for name in spare if fold(name) == "censored" and given["censored"] is None]
    spare = [name for name in spare if name not in flags]
    roles = [given[role] for role in ("censored", "exposure", "offset", "cluster")]
    plain = all(name in (counts, marks, *by, *roles) for name in frame)
    ordered = frame.groupby([*by] or (lambda _: 0))[counts].is_monotonic_increasing.all()
    if len(named) == 1 and (is_open or (plain and (ordered or spare == named))):
        weights = named[0]
    elif is_open and plain and ordered and spare:
        if len(spare) > 1:
            raise ValueError(
                f"{source.title} looks like a frequency table. Name the frequencies with weights=, "
                f"as one of {', '.join(map(repr, spare))}; or give weights=1 if each row is one "
                "observation."
            )
        weights = spare[0]
    else:
        if named:
            note(f"{named[0]!r} is not used. If it says how often each row was seen, use weights=.")
        return frame, found
    found |= {"weights": weights} | ({"censored": flags[0]} if flags and not is_open else {})
    note(
        f"Read {source.title} as a frequency table: {weights!r} says how often each count was "
        "seen. If each row is one observation, give weights=1."
    )
    return frame.join(source.frame({x: "value" for x in found.values() if x not in frame})), found
