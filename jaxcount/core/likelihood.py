"""The log-likelihood of many datasets with its gradient and information, for any family.

Rows are differentiated by their one to three linear predictors only; matrix products with the
designs do the rest.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import add
from typing import NamedTuple

import numpy as np

from jaxcount.core.backend import namespace, take
from jaxcount.core.design import is_constant, predictor
from jaxcount.core.sums import RowSum, Summand
from jaxcount.core.tally import tally
from jaxcount.families import Family
from jaxcount.observations import PARTS, Array, Observations


class Derivatives(NamedTuple):
    value: Array  # (M,)
    gradient: Array  # (P, M)
    information: Array  # (P, P, M), minus the Hessian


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
        part: predictor(
            observations.designs[part], coefficients[:, place], observations.offsets.get(part)
        )
        for part, place in part_slices(observations).items()
    }


class Likelihood:
    """Call it with (P, M) coefficients and the dataset that each of the M members belongs to."""

    def __init__(
        self, family: Family, observations: Observations, pieces: list[Summand] | None = None
    ) -> None:
        pieces = pieces or summands(family, observations)
        self._sums = [_row_sum(piece, observations) for piece in pieces]
        self._multiples = _constant_columns(observations)

    def __call__(self, coefficients: Array, datasets: Array) -> Derivatives:
        size = len(coefficients)
        packed = reduce(add, (piece(coefficients, datasets) for piece in self._sums))
        gradient, information = packed[1 : 1 + size], -packed[1 + size :].reshape(size, size, -1)
        if self._multiples is None:
            return Derivatives(packed[0], gradient, information)
        by = take(self._multiples, datasets)
        return Derivatives(packed[0], gradient * by, information * by * by[:, None])


def _row_sum(summand: Summand, observations: Observations) -> RowSum:
    """Its sum, over the distinct counts alone where nothing else that it sees differs by row."""
    slices, counts = part_slices(observations), observations.counts
    is_tally = has_equal_rows(observations, list(slices)) and observations.weights is not None
    if namespace(counts) is np and has_equal_rows(observations, summand.parts) and not is_tally:
        counts, weights = tally(counts, summand.weights)
        summand, observations = (
            summand._replace(weights=weights),
            observations._replace(counts=counts),
        )
    return RowSum(summand, observations, slices)


def _constant_columns(observations: Observations) -> Array | None:
    """(P, B): the value of each column in a constant design, and 1 for the rest; None if all 1."""
    xp = namespace(observations.counts)
    designs = [observations.designs[part] for part in part_slices(observations)]
    if xp is np and all((design == 1).all() for design in designs if is_constant(design)):
        return None
    datasets = len(observations.counts)
    columns = [
        xp.broadcast_to(design[:, 0], (datasets, design.shape[2]))
        if is_constant(design)
        else xp.ones((datasets, design.shape[2]), design.dtype)
        for design in designs
    ]
    return xp.concatenate(columns, axis=1).T
