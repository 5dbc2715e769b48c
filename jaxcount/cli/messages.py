"""Exit codes, and the library's messages in the command line's terms."""

import re
import sys
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    REFUSED = 1
    USAGE = 2
    NO_ESTIMATES = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141


_OPTIONS = """by zero dispersion exposure offset weights censored cluster cov scale family ridge
    lasso solver checkpoint sheet header delimiter decimal encoding na text samples names datasets
    transpose layer kind interval k q reduced contrast method"""
_KEYWORD = re.compile(rf"(?<![\w'(-])(?<!\(path, )({'|'.join(_OPTIONS.split())})=(['\w]?)")
_REWORDED = {
    r"row \d+ \(index (.+?)\)(?=[ ,.;]|$)": r"row \1",  # a frame's index is the file's row
    r"\btrusted=True": "--trusted",
    r"\bbounds=": "--bound",
    r"\bcounts=": "The table of counts",
    r"The `message` of each fit says what to do\.": "--show stats lists them all.",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def describe(error: Exception | str) -> str:
    """One line, with options in place of Python's keywords."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"There is not enough memory for this job. {error}".strip()
    message = " ".join(str(error).splitlines())
    for pattern, replacement in _REWORDED.items():
        message = re.sub(pattern, replacement, message)
    return _KEYWORD.sub(lambda found: f"--{found[1]} {found[2]}".rstrip(), message)


def printable(text: str) -> str:
    """With the characters that would command a terminal written out."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(label: str, message: str) -> None:
    print(f"jaxcount: {label}: {printable(message)}", file=sys.stderr)
