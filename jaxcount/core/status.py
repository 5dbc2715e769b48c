"""How a fit ended."""

from enum import IntEnum


class Status(IntEnum):
    """The integer codes of `core.mle`. A fit's `status` is the name in lower case."""

    OK = 0
    BOUNDARY = 1
    SEPARATION = 2
    NO_INFORMATION = 3
    NOT_CONVERGED = 4


STATUS_NAMES = tuple(status.name.lower() for status in Status)
