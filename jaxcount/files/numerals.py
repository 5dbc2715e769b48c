"""Numbers as people write them, with either a point or a comma for the decimal mark."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxcount.files.notes import note

_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}
PROBE = 200  # distinct values that are looked at first, as they nearly always settle a question

# Not Unicode's NFKC, which would read 10² as 102.
_PLAIN = {0xFF01 + i: 0x21 + i for i in range(94)} | str.maketrans(
    "\u2212\u2013\xa0\u2009\u202f\u2019", "--   '"
)


def _pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{_OTHER[mark]}]\d{{3}})+|(?: \d{{3}})+|(?:'\d{{3}})+)"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"^[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))$"


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
# Also amounts, percentages and accountants' negatives, which would otherwise pass for labels.
_NUMBER_LIKE = r"^[-+($€£¥ ]*[.,]?\d+(?:[.,]\d+|[ ']\d{3})*[.,]?(?:[eE][-+]?\d+)?[-)%$€£ ]*$"


class Marks(NamedTuple):
    """What is known of a file's decimal mark."""

    given: str | None  # by the user
    comma_separated: bool
    elsewhere: Callable[[], pa.Array]  # a sample of all its cells


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def is_ascii(texts: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(texts), min_count=0).as_py()


def plain_digits(texts: pa.Array) -> pa.Array:
    """With ASCII for full-width digits, typographic signs and narrow spaces."""
    if is_ascii(texts):
        return texts
    return pa.array([text.translate(_PLAIN) for text in texts.to_pylist()], texts.type)


def is_number_like(texts: pa.Array) -> np.ndarray:
    return matches(plain_digits(texts), _NUMBER_LIKE)


def read_with(texts: pa.Array, mark: str) -> np.ndarray:
    """The numbers under one convention, and NaN for what is not a number under it."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):  # plain numbers need no closer look
            return np.array(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))
    texts = pc.if_else(pc.match_substring_regex(texts, _PATTERNS[mark]), texts, None)
    written = bytes(texts.buffers()[-1] or b"")
    for old, new in ((_OTHER[mark], ""), (" ", ""), ("'", ""), (",", ".")):
        if old.encode() in written:
            texts = pc.replace_substring(texts, old, new)
    return np.array(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _votes(texts: pa.Array) -> dict[str, int]:
    """For each mark, how many of the texts are numbers under it alone."""
    point, comma = (matches(texts, _PATTERNS[mark]) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def read_numbers(texts: pa.Array, marks: Marks, place: Callable[[int], str]) -> np.ndarray:
    """One column's distinct texts as numbers, NaN where they are none. `place` names a text."""
    texts = plain_digits(texts)
    if marks.given:
        return read_with(texts, marks.given)
    votes = _votes(texts[:PROBE])
    if max(votes.values()) > PROBE // 2:
        return read_with(texts, max(votes, key=votes.__getitem__))
    readings = {mark: read_with(texts, mark) for mark in ".,"}
    twofold = np.flatnonzero((readings["."] < readings[","]) | (readings["."] > readings[","]))
    votes = _votes(texts)
    if not len(twofold):
        return readings[max(votes, key=votes.__getitem__)]
    at = int(twofold[0])
    text = texts[at].as_py()
    written = "." if "." in text else ","
    shown = [mark for mark in votes if votes[mark]]
    if marks.comma_separated and written == ".":  # where a point is the decimal mark by custom
        if "," not in shown:
            return readings["."]
        shown = []
    elif shown == [written]:
        return readings[written]
    elif not shown:
        shown = [mark for mark, n in _votes(plain_digits(marks.elsewhere())).items() if n]
    if len(shown) != 1:
        raise ValueError(
            f"{place(at)} is {text!r}, which is {readings['.'][at]:g} with a decimal point and "
            f"{readings[','][at]:g} with a decimal comma. Say which: decimal='.' or decimal=','."
        )
    note(
        f"{place(at)} is {text!r}, read as {readings[shown[0]][at]:g} because other cells have a "
        f"decimal {_NAMES[shown[0]]}. If that is wrong, give decimal='{_OTHER[shown[0]]}'."
    )
    return readings[shown[0]]
