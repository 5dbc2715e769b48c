"""Sum a function of the predictors over rows, with its derivatives by the coefficients.

Rows go in blocks that stay in cache. A block takes as few NumPy calls as it can, because each one
makes threads contend for the GIL.
"""

from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from jaxcount.core.backend import namespace, runs
from jaxcount.core.design import (
    as_run,
    cross,
    is_constant,
    pick,
    predictor,
    project,
    total,
    varying_factors,
    write_picked,
    write_predictor,
)
from jaxcount.core.rows import RowFunction, derivative_kernel, pairs, row_derivatives
from jaxcount.core.tiles import CAPACITY
from jaxcount.observations import Array, Observations

_SHARING = 30  # the fewest members in a block with a shared design; products with fewer are slow


class Summand(NamedTuple):
    """A function of the count and some parts' predictors, to be summed over weighted rows."""

    function: RowFunction
    parts: tuple[str, ...]
    weights: Array | None
    costly: bool = False


class RowSum:
    """Called like a `Likelihood`, it gives a (1 + P + P^2, M) array: value, gradient and Hessian.

    The columns of a constant design count as 1 in the derivatives.
    """

    def __init__(
        self, summand: Summand, observations: Observations, slices: dict[str, slice]
    ) -> None:
        self.function, self.costly = summand.function, summand.costly
        self.counts, self.weights = observations.counts, summand.weights
        self.xp = namespace(self.counts)
        own = [slices[part] for part in summand.parts]
        designs = [observations.designs[part] for part in summand.parts]
        offsets = [observations.offsets.get(part) for part in summand.parts]
        self.parts = list(zip(designs, own, offsets, strict=True))
        self.kernel = None
        if self.xp is np and not self.costly:
            self.kernel = derivative_kernel(self.function, len(designs))
        sides = [(None, None), *((design, None) for design in designs)]
        sides += [(designs[i], designs[j]) for i, j in pairs(len(designs))]
        self.factors, places = zip(
            *(varying_factors(*two, len(self.counts)) for two in sides), strict=True
        )
        self.layout = _layout(own, places[1:], max(place.stop for place in slices.values()))
        shared = any(len(design) == 1 and not is_constant(design) for design in designs)
        self.together = max(CAPACITY // self.counts.shape[1], _SHARING if shared else 1)
        self.constants = None
        if not designs:
            everyone = self.xp.arange(len(self.counts))
            self.constants = self._sums(everyone[None], everyone)

    def __call__(self, coefficients: Array, datasets: Array) -> Array:
        if self.constants is None:
            return self._sums(coefficients, datasets)[self.layout]
        return self.constants[:, datasets][self.layout]

    def _sums(self, coefficients: Array, datasets: Array) -> Array:
        by_member, blocks = coefficients.T, []
        for members in runs(self.xp, len(datasets), self.together):
            block = partial(self._block, by_member[members], as_run(datasets[members]))
            rows = runs(self.xp, self.counts.shape[1], CAPACITY // (members.stop - members.start))
            blocks.append(reduce(add, map(block, rows)))
        sums = self.xp.concatenate(blocks, axis=1)
        return self.xp.concatenate([sums, self.xp.zeros_like(sums[:1])])

    def _block(self, coefficients: Array, datasets: Array | slice, rows: slice) -> Array:
        derivatives = self._derivatives(coefficients, datasets, rows)
        if self.xp is np and not any(self.factors):
            return total(derivatives)
        sums = []
        for factors, values in zip(self.factors, derivatives, strict=True):
            if not factors:
                sums.append(total(values)[:, None])
            elif len(factors) == 1:
                sums.append(project(pick(factors[0], datasets, rows), values))
            else:
                left, right = (pick(factor, datasets, rows) for factor in factors)
                sums.append(cross(left, right, values).reshape(len(values), -1))
        return self.xp.concatenate(sums, axis=1).T

    def _derivatives(self, coefficients: Array, datasets: Array | slice, rows: slice) -> Array:
        parts = [
            (pick(design, datasets, rows), coefficients[:, place], pick(offset, datasets, rows))
            for design, place, offset in self.parts
        ]
        if self.kernel is None:
            counts, weights = pick(self.counts, datasets, rows), pick(self.weights, datasets, rows)
            at = [predictor(*part) for part in parts]
            return row_derivatives(self.function, counts, weights, at, self.costly)
        shape = len(coefficients), rows.stop - rows.start
        slots = self.kernel.slots(shape, ones=1 if self.weights is None else None)
        write_picked(slots[0], self.counts, datasets, rows)
        if self.weights is not None:
            write_picked(slots[1], self.weights, datasets, rows)
        for index, part in enumerate(parts, 2):
            write_predictor(slots[index], *part)
        return self.kernel.run(shape)


def _layout(slices: list[slice], places: Sequence[np.ndarray], size: int) -> np.ndarray:
    """The row of `_sums` that holds each output, from each derivative's own `places`.

    Coefficients outside `slices` get the last row, which is zero.
    """
    gradient, hessian = np.full((size, 1), -1), np.full((size, size), -1)
    targets = [gradient[place] for place in slices]
    targets += [hessian[slices[i], slices[j]] for i, j in pairs(len(slices))]
    used = 1
    for target, own in zip(targets, places, strict=True):
        target[:] = used + own
        used += own.max(initial=-1) + 1
    hessian = np.where(hessian < 0, hessian.T, hessian)
    return np.concatenate([[0], gradient.ravel(), hessian.ravel()])
