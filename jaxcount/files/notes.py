"""Telling the user what was made of a file."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class FileWarning(UserWarning):
    """A file was read in a way that is worth a look, such as without its row of totals."""


def note(message: str) -> None:
    warnings.warn(message, FileWarning, stacklevel=2)


@contextmanager
def reading(path: str | os.PathLike[str], *errors: type[Exception]) -> Iterator[None]:
    """Report a library's `errors` as a damaged file, by name."""
    try:
        yield
    except errors as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(
            f"Cannot read {os.fspath(path)}: {reason}. Check that it is whole, or export it again."
        ) from error
