"""The log-likelihood of many datasets with its gradient and information, for any family.

Rows are differentiated by their one to three linear predictors only; matrix products with the
designs do the rest.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from jaxcount.core.backend import namespace
from jaxcount.core.design import column_products, cross, is_constant, linear, pick, project, total
from jaxcount.core.rows import CAPACITY, RowFunction, pairs, row_derivatives
from jaxcount.core.tally import tally
from jaxcount.families import Family
from jaxcount.observations import PARTS, Array, Observations


class Derivatives(NamedTuple):
    value: Array  # (M,)
    gradient: Array  # (P, M)
    information: Array  # (P, P, M), minus the Hessian


class Summand(NamedTuple):
    """A function of the count and some parts' predictors, to be summed over weighted rows."""

    function: RowFunction
    parts: tuple[str, ...]
    weights: Array | None
    costly: bool = False


def for_family(family: Family, observations: Observations) -> Observations:
    """The family's parts only, with exposure turned into offsets and, where it is 0, weights."""
    xp = namespace(observations.counts)
    offsets = {part: observations.offsets.get(part) for part in family.parts}
    exposure, weights = observations.exposure, observations.weights
    if exposure is not None:
        unexposed = exposure == 0
        log_exposure = xp.log(xp.where(unexposed, 1, exposure))
        for part, multiple in family.exposure.items():
            offset = offsets[part]
            offsets[part] = multiple * log_exposure + (0 if offset is None else offset)
        if xp is not np or unexposed.any():
            weights = _masked(weights, ~unexposed, exposure.dtype)
    if weights is not None:
        weights = xp.broadcast_to(weights, (len(weights), observations.counts.shape[1]))
    return observations._replace(
        designs={part: observations.designs[part] for part in family.parts},
        offsets={part: offset for part, offset in offsets.items() if offset is not None},
        exposure=None,
        weights=weights,
    )


def _masked(weights: Array | None, kept: Array, dtype: np.dtype) -> Array:
    return kept.astype(dtype) if weights is None else weights * kept


def summands(family: Family, observations: Observations) -> list[Summand]:
    """The pieces of the log-likelihood."""
    weights, censored, dtype = (
        observations.weights,
        observations.censored,
        observations.counts.dtype,
    )
    pieces = []
    if censored is not None:
        bounded = _masked(weights, censored, dtype)
        pieces.append(Summand(family.log_at_least, family.parts, bounded, costly=True))
        weights = _masked(weights, ~censored, dtype)
    if family.log_zero is not None:
        is_zero = observations.counts == 0
        pieces.append(Summand(family.log_zero, ("zero",), _masked(weights, is_zero, dtype)))
        weights = _masked(weights, ~is_zero, dtype)
    pieces.append(Summand(family.log_kernel, family.parts, weights, family.costly))
    if family.log_base is not None:
        dispersion = tuple(part for part in family.parts if part == "dispersion")
        pieces.append(Summand(family.log_base, dispersion, weights))
    return pieces


def has_equal_rows(observations: Observations, parts: Sequence[str]) -> bool:
    """Whether rows differ in their counts alone, as far as these parts can tell."""
    return all(
        is_constant(observations.designs[part]) and is_constant(observations.offsets.get(part))
        for part in parts
    )


def part_slices(observations: Observations) -> dict[str, slice]:
    """Where each part's coefficients lie in the vector of all of them."""
    parts = [part for part in PARTS if part in observations.designs]
    widths = [observations.designs[part].shape[2] for part in parts]
    return {
        part: slice(end - width, end)
        for part, width, end in zip(parts, widths, accumulate(widths), strict=True)
    }


def predictors(observations: Observations, coefficients: Array) -> dict[str, Array]:
    """Each part's linear predictor, offset included, from (B, P) coefficients."""
    return {
        part: _predictor(
            observations.designs[part], coefficients[:, place], observations.offsets.get(part)
        )
        for part, place in part_slices(observations).items()
    }


def _predictor(design: Array, coefficients: Array, offset: Array | None) -> Array:
    predictor = linear(design, coefficients)
    return predictor if offset is None else predictor + offset


class Likelihood:
    """Call it with (P, M) coefficients and the dataset that each of the M members belongs to."""

    def __init__(
        self, family: Family, observations: Observations, pieces: list[Summand] | None = None
    ) -> None:
        pieces = pieces or summands(family, observations)
        self._sums = [_Sum(piece, observations) for piece in pieces]

    def __call__(self, coefficients: Array, datasets: Array) -> Derivatives:
        size = len(coefficients)
        packed: Array = sum(piece(coefficients, datasets) for piece in self._sums)
        return Derivatives(
            packed[0], packed[1 : 1 + size], -packed[1 + size :].reshape(size, size, -1)
        )


class _Sum:
    """One summand over all rows, as a (1 + P + P^2, M) array: value, gradient and Hessian."""

    def __init__(self, summand: Summand, observations: Observations) -> None:
        self.function, self.costly = summand.function, summand.costly
        self.counts, self.weights = observations.counts, summand.weights
        self.xp = namespace(self.counts)
        if self.xp is np and has_equal_rows(observations, summand.parts):
            self.counts, self.weights = tally(self.counts, self.weights)
        slices = part_slices(observations)
        self.slices = [slices[part] for part in summand.parts]
        self.designs = [observations.designs[part] for part in summand.parts]
        self.offsets = [observations.offsets.get(part) for part in summand.parts]
        self.pairs = pairs(len(self.designs))
        shared_by = len(self.counts) if self.counts.shape[1] <= CAPACITY else 1
        self.products = [
            column_products(self.designs[i], self.designs[j], shared_by) for i, j in self.pairs
        ]
        self.layout = self._layout(max(place.stop for place in slices.values()))
        self.constants = None
        if not self.designs:
            everyone = self.xp.arange(len(self.counts))
            self.constants = self._sums(everyone[None], everyone)

    def __call__(self, coefficients: Array, datasets: Array) -> Array:
        if self.constants is None:
            return self._sums(coefficients, datasets).T[self.layout]
        return self.constants[datasets].T[self.layout]

    def _layout(self, size: int) -> np.ndarray:
        """The column of `_block` that holds each output; the last column is zero."""
        gradient, hessian, used = np.full(size, -1), np.full((size, size), -1), 1
        for place in self.slices:
            gradient[place] = used + np.arange(place.stop - place.start)
            used += place.stop - place.start
        for i, j in self.pairs:
            block = hessian[self.slices[i], self.slices[j]]
            block[:] = used + np.arange(block.size).reshape(block.shape)
            hessian[self.slices[j], self.slices[i]] = block.T.copy()
            used += block.size
        return np.concatenate([[0], gradient, hessian.ravel()])

    def _sums(self, coefficients: Array, datasets: Array) -> Array:
        rows, by_member = self.counts.shape[1], coefficients.T
        return self.xp.concatenate(
            [
                sum(
                    self._block(by_member[members], datasets[members], run)
                    for run in self._runs(rows, CAPACITY)
                )
                for members in self._runs(len(datasets), max(CAPACITY // rows, 1))
            ]
        )

    def _runs(self, length: int, most: int) -> Iterator[slice]:
        step = most if self.xp is np else length
        return (slice(start, start + step) for start in range(0, length, step))

    def _block(self, coefficients: Array, datasets: Array, rows: slice) -> Array:
        designs = [pick(design, datasets, rows) for design in self.designs]
        at = [
            _predictor(design, coefficients[:, place], pick(offset, datasets, rows))
            for design, place, offset in zip(designs, self.slices, self.offsets, strict=True)
        ]
        counts, weights = pick(self.counts, datasets, rows), pick(self.weights, datasets, rows)
        value, *derivatives = row_derivatives(self.function, counts, weights, at, self.costly)
        slopes, curvatures = derivatives[: len(at)], derivatives[len(at) :]
        value = total(value)[:, None]
        gradients = map(project, designs, slopes)
        hessians = (
            cross(designs[i], designs[j], curvature, products).reshape(len(value), -1)
            for (i, j), curvature, products in zip(
                self.pairs, curvatures, self.products, strict=True
            )
        )
        return self.xp.concatenate([value, *gradients, *hessians, self.xp.zeros_like(value)], 1)
