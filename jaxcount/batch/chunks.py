"""Cut a collection of datasets into chunks of like ones that are small enough to hold densely."""

from collections.abc import Mapping, Sized
from typing import Protocol

import numpy as np

from jaxcount.observations import Observations

_MOST_ROWS = 2**19
_MOST_VALUES = 2**21  # in the designs that are not shared, and in the Hessians
_MOST_DATASETS = 2**12
_MOST_PADDING = 1.5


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

    The plan does not depend on the machine, so results do not either.
    """
    sizes = np.maximum(source.sizes, 1)
    if len(sizes) == 1:
        return [np.zeros(1, int)]
    order = np.argsort(source.effort(), kind="stable")
    sizes = np.maximum.accumulate(sizes[order])
    columns = sum(len(terms) for terms in source.terms.values())
    probe = source.observations(order[:2])
    if probe.weights is not None or any(len(design) > 1 for design in probe.designs.values()):
        depth = max(depth, columns)
    chunks, start = [], 0
    while start < len(order):
        padded = _MOST_PADDING * sizes[start] + 16
        alike = int(np.searchsorted(sizes, padded, side="right")) - start
        rows = sizes[start + alike - 1]
        most = min(_MOST_ROWS // rows, _MOST_VALUES // max(rows * depth, 4 * columns**2))
        pieces = -(-alike // max(min(most, _MOST_DATASETS), 1))
        chunks += [np.sort(chunk) for chunk in np.array_split(order[start : start + alike], pieces)]
        start += alike
    return chunks
