"""Cut a collection of datasets into chunks of like ones that are small enough to hold densely."""

from collections.abc import Mapping, Sized
from typing import Protocol

import numpy as np

from jaxcount.observations import Observations

_MOST_ROWS = 3 * 2**20  # glibc keeps arrays of up to 32 MB for reuse
_MOST_VALUES = 2**22  # in the designs that are not shared, and in the Hessians
_MOST_DATASETS = 2**15
_MOST_PADDING = 1.5
_WORTH_A_THREAD = 2**15  # rows; n chunks need n^3 times this, as short ones contend for the GIL
_ENOUGH_CHUNKS = 16


class Datasets(Protocol):
    """What the batch layer needs of its input. `data.Problem` is the usual one."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each dataset."""

    @property
    def terms(self) -> Mapping[str, Sized]:
        """Each part's columns."""

    def effort(self) -> np.ndarray:
        """A sort key that puts like datasets together, by size first."""

    def observations(self, datasets: np.ndarray) -> Observations: ...


def plan_chunks(source: Datasets, depth: int = 1) -> list[np.ndarray]:
    """The datasets of each chunk, for work that holds `depth` values a row.

    The plan does not depend on the machine, so results do not either. The costliest chunks come
    first, which leaves short ones to fill the cores at the end.
    """
    sizes = np.maximum(source.sizes, 1)
    if len(sizes) == 1:
        return [np.zeros(1, int)]
    order = np.argsort(source.effort(), kind="stable")
    sizes = np.maximum.accumulate(sizes[order])
    depth = max(depth, own_depth(source))
    chunks, start = [], 0
    while start < len(order):
        padded = _MOST_PADDING * sizes[start] + 16
        alike = int(np.searchsorted(sizes, padded, side="right")) - start
        rows = int(sizes[start + alike - 1])
        pieces = -(-alike // capacity(source, rows, depth))
        if pieces < _ENOUGH_CHUNKS:  # a power of two shares out evenly over most numbers of cores
            threads = min(int(np.cbrt(alike * rows / _WORTH_A_THREAD)), _ENOUGH_CHUNKS)
            pieces = min(power_of_two(max(pieces, threads)), alike)
        chunks += [np.sort(chunk) for chunk in np.array_split(order[start : start + alike], pieces)]
        start += alike
    return chunks[::-1]


def own_depth(source: Datasets) -> int:
    """The values that a fit holds for each row of each dataset, leaving out shared ones."""
    probe = source.observations(np.argsort(source.sizes, kind="stable")[:2])
    own = probe.weights is not None or any(len(design) > 1 for design in probe.designs.values())
    return _columns(source) if own else 1


def capacity(source: Datasets, rows: int, depth: int, room: int = 1) -> int:
    """How many datasets of this many rows fit in `room` times the memory of an ordinary chunk."""
    values = max(rows * depth, 4 * _columns(source) ** 2)
    most = min(room * _MOST_ROWS // rows, room * _MOST_VALUES // values, room * _MOST_DATASETS)
    return max(most, 1)


def power_of_two(least: int) -> int:
    """The smallest that is no less than `least`."""
    return 1 << (least - 1).bit_length()


def _columns(source: Datasets) -> int:
    return sum(len(terms) for terms in source.terms.values())
