"""Results as text, CSV or JSON, and the check that no output lands on an input."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from jaxcount.atomic import replacing

_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)?(?:(?<=\d)[eE][-+]?\d+)?")
# Where a spreadsheet may start a cell: some split at semicolons or tabs, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-+=@\uff0d\uff0b\uff1d\uff20])")
_ROWS_AT_ONCE = 10_000


def check_targets(targets: Iterable[str], inputs: Iterable[Path]) -> None:
    """Refuse, before the work, an output that would replace an input or could not be written."""
    read = [file for path in inputs for file in (path.iterdir() if path.is_dir() else [path])]
    written: set[Path] = set()
    for name in targets:
        path = Path(name).expanduser()
        if path.is_file() and any(file.exists() and path.samefile(file) for file in read):
            raise ValueError(f"{name} is an input, and would be overwritten. Choose another name.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"Cannot write {name}. Name a file in a folder that exists.")
        if path.resolve() in written:
            raise ValueError(f"{name} is named for two outputs. Give each its own file.")
        written.add(path.resolve())


@contextmanager
def opened(path: str | None, form: str) -> Iterator[TextIO]:
    """A file or standard output. Data is UTF-8 everywhere; text is in the terminal's encoding."""
    if path is not None:
        with replacing(path) as file:
            stream = TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            yield stream
            stream.detach()
        return
    if isinstance(sys.stdout, TextIOWrapper):
        encoding = None if form == "table" else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    yield sys.stdout
    sys.stdout.flush()


def write_csv(frame: pd.DataFrame, stream: TextIO) -> None:
    frame = frame.copy(deep=False)
    for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
        codes, distinct = pd.factorize(frame[name])
        frame[name] = np.array([*map(_inert, distinct), None], object)[codes]
    frame.to_csv(stream, index=False, header=list(map(_inert, frame)), lineterminator="\n")


def _inert(value: Any) -> str:
    """Text that a spreadsheet would run gets the apostrophe that marks it as text."""
    text = str(value)
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", text).replace("\r", "\n")


def write_json(frame: pd.DataFrame, stream: TextIO) -> None:
    """A list with an object for each row, one to a line."""
    encode, lead = json.JSONEncoder(ensure_ascii=False, default=str).encode, "\n"
    stream.write("[")
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = [_json_values(x) for _, x in frame.iloc[start : start + _ROWS_AT_ONCE].items()]
        names = list(frame)
        for row in zip(*columns, strict=True):
            stream.write(lead + encode(dict(zip(names, row, strict=True))))
            lead = ",\n"
    stream.write("\n]\n")


def _json_values(column: pd.Series) -> list[Any]:
    """JSON has no NaN, which becomes null, and no infinities, which become text."""
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    values[values == math.inf], values[values == -math.inf] = "Infinity", "-Infinity"
    return values.tolist()
