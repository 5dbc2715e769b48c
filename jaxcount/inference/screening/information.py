"""The information on the count coefficients, from each row's share of it."""

from typing import NamedTuple

import numpy as np

from jaxcount.core.conditioning import condition
from jaxcount.core.design import column_products, cross
from jaxcount.core.factor import Factor, diagonal, factor, inverse, product
from jaxcount.core.likelihood import for_family, predictors, summands
from jaxcount.core.rows import row_derivatives
from jaxcount.families import Family
from jaxcount.inference.fitted import weights_of
from jaxcount.observations import Observations

_NONE = 1e-6  # information on a predictor that is as good as none, as in a group of zeros


class CountRows(NamedTuple):
    """(B, R) arrays at a fit. The last three are multiplied by the weights."""

    observations: Observations  # as `for_family` leaves them
    predictors: dict[str, np.ndarray]
    kernel: np.ndarray  # the log-likelihood, less the part that owes nothing to the mean
    score: np.ndarray  # by the count predictor
    information: np.ndarray  # observed

    @property
    def counts(self) -> np.ndarray:
        return self.observations.counts

    @property
    def weights(self) -> np.ndarray:
        return weights_of(self.observations)


def count_rows(family: Family, observations: Observations, coefficients: np.ndarray) -> CountRows:
    observations = for_family(family, observations)
    return rows_at(family, observations, predictors(observations, coefficients))


def rows_at(family: Family, observations: Observations, at: dict[str, np.ndarray]) -> CountRows:
    counts = observations.counts
    pieces = [
        row_derivatives(piece.function, counts, piece.weights, list(at.values()), piece.costly)
        for piece in summands(family, observations)
        if "count" in piece.parts
    ]
    kernel, score, curvature = (
        sum((piece[index] for piece in pieces[1:]), pieces[0][index])
        for index in (0, 1, 1 + len(at))
    )
    return CountRows(observations, at, kernel, score, -curvature)


class CountDesign:
    """A chunk's count design, conditioned once for the products with many sets of weights."""

    def __init__(self, family: Family, observations: Observations) -> None:
        weights = weights_of(for_family(family, observations))
        self._design, conditioned = condition(observations.designs["count"], weights)
        self._products = column_products(self._design, self._design, len(observations.counts))
        self._free = conditioned.free
        self._least = _NONE * np.where(self._free, conditioned.scale, 1) ** 2

    def log_determinant(self, information: np.ndarray) -> np.ndarray:
        """(B,), up to a constant. Aliased and infinite coefficients add only to that constant."""
        return np.log(np.maximum(self._factor(information).pivots, self._least)).sum(axis=0)

    def leveraged(self, information: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(B,) sums over rows of `values` times leverage."""
        directions, pivots = self._factor(information)
        moved = product(directions, self._gram(information * values))
        return ((moved * directions).sum(axis=1) * inverse(pivots)).sum(axis=0)

    def _gram(self, weights: np.ndarray) -> np.ndarray:
        return np.moveaxis(cross(self._design, self._design, weights, self._products), 0, -1)

    def _factor(self, information: np.ndarray) -> Factor:
        gram = self._gram(information)
        floor = np.maximum(self._least, 1e-12 * np.abs(diagonal(gram)))
        return factor(gram, np.where(self._free, floor, np.inf))
