"""Smooth trends across datasets, against their abundance."""

import numpy as np

from jaxcount.batch.runner import gather
from jaxcount.inference.fitted import weights_of
from jaxcount.inference.model import Model

_KNOTS = 40
_SPAN = 0.15  # the share of the datasets on each side of a knot that bear on it
_FEWEST_NEIGHBOURS = 100
_FEWEST_FOR_A_SLOPE = 20


def mean_counts(model: Model) -> np.ndarray:
    """(N,) each dataset's average count."""

    def totals(datasets: np.ndarray) -> np.ndarray:
        observations = model.problem.observations(datasets)
        return (observations.counts * weights_of(observations)).sum(axis=1)

    nobs = model.estimates.nobs
    return gather(totals, model.problem) / np.where(nobs > 0, nobs, np.nan)


def spread_over(abundance: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
    """The positions of at most `most` of the datasets in a mask, evenly spaced by abundance."""
    places = np.flatnonzero(among)
    places = places[np.argsort(abundance[places], kind="stable")]
    if len(places) <= most:
        return places
    return places[np.linspace(0, len(places) - 1, most).round().astype(int)]


class Smoother:
    """Tricube-weighted local fits at a few knots, with straight lines between them."""

    def __init__(self, abundance: np.ndarray) -> None:
        size, ordered = len(abundance), np.sort(abundance)
        self.knots = np.unique(ordered[np.linspace(0, size - 1, _KNOTS).round().astype(int)])

        def rank(values: np.ndarray) -> np.ndarray:  # ties share theirs, so order cannot matter
            return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2

        reach = max(_SPAN * size, _FEWEST_NEIGHBOURS)
        distance = np.abs(rank(abundance) - rank(self.knots)[:, None]) / reach
        self._kernel = (1 - np.minimum(distance, 1) ** 3) ** 3
        self._offsets = abundance - self.knots[:, None]

    def averages(self, values: np.ndarray) -> np.ndarray:
        """(knots, K) local averages of (datasets, K) values."""
        return self._kernel @ values / self._kernel.sum(axis=1, keepdims=True)

    def lines(self, values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """(knots,) heights of local regression lines, which follow a trend to its very ends."""
        kernel = self._kernel * weights
        kernel = kernel / kernel.sum(axis=1, keepdims=True)
        if len(values) < _FEWEST_FOR_A_SLOPE:
            return kernel @ values
        centre = (kernel * self._offsets).sum(axis=1)
        moved = self._offsets - centre[:, None]
        slope = (kernel * moved) @ values / ((kernel * moved**2).sum(axis=1) + 1e-3)
        return kernel @ values - slope * centre

    def at(self, abundance: np.ndarray, heights: np.ndarray) -> np.ndarray:
        return np.interp(abundance, self.knots, heights)
