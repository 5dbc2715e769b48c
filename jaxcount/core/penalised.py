"""Estimates from the other solvers, which the Newton solver starts, finishes and diagnoses.

A penalised coefficient is always finite. So with those held as an offset, along with any that sit
on a bound, the rest make an ordinary fit, and its boundaries and separation are found as usual.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxcount.core.design import linear, project, total
from jaxcount.core.estimate import Estimates, estimate
from jaxcount.core.likelihood import for_family, part_slices
from jaxcount.core.penalty import (
    ROUNDING,
    Penalty,
    Solution,
    loglik_and_score,
    row_weights,
    weight_unit,
)
from jaxcount.core.status import Status
from jaxcount.families import Family
from jaxcount.observations import Observations

Solver = Callable[[Family, Observations, Penalty, np.ndarray], Solution]

_WEAK_RIDGE = 1e-4  # keeps a start off the flats near a limit, from which there is no way back


class _Shift(NamedTuple):
    """What an intercept takes up when its part's columns are centred."""

    intercept: int
    place: slice
    means: np.ndarray


def estimate_with(
    solver: Solver, family: Family, observations: Observations, penalty: Penalty, search: bool
) -> Estimates:
    """Fit each dataset. With `search`, the Newton solver looks for the highest maximum's hill."""
    with np.errstate(all="ignore"):
        observations = for_family(family, observations._replace(cluster=None))
        centred, shifts = _centred(observations, penalty)
        solution = solver(family, centred, penalty, _start(family, centred, penalty, search))
        if search and len(family.parts) > 1:
            reached = solution.coefficients
            other = _refit(family, centred, _held(penalty, reached), reached).coefficients
            other = other.clip(penalty.lower, penalty.upper)
            if (higher := _is_higher(family, centred, other, reached)).any():
                start = np.where(higher[:, None], other, reached)
                solution = solver(family, centred, penalty, start)
        coefficients = solution.coefficients.copy()
        for intercept, place, means in shifts:
            coefficients[:, intercept] -= (coefficients[:, place] * means).sum(axis=1)
        return _finish(family, observations, penalty, solution._replace(coefficients=coefficients))


def _centred(observations: Observations, penalty: Penalty) -> tuple[Observations, list[_Shift]]:
    """Columns less their means, in each part with an intercept that is free to make up for it."""
    designs, shifts, weights = dict(observations.designs), [], row_weights(observations)
    free = penalty.intercept & ~penalty.shrunk & ~penalty.bounded
    for part, place in part_slices(observations).items():
        design = designs[part]
        if free[place].any() and design.shape[2] > 1:
            intercept = int(free[place].argmax())
            shares = weights if len(design) > 1 else weights.sum(axis=0, keepdims=True)
            means = np.nan_to_num(project(design, shares) / total(shares)[:, None])
            means[:, intercept] = 0
            centred = design - design[..., intercept, None] * means[:, None]
            centred[np.abs(centred) < 1e-12 * np.abs(means[:, None])] = 0  # a constant's rounding
            designs[part] = centred
            shifts.append(_Shift(place.start + intercept, place, means))
    return observations._replace(designs=designs), shifts


def _held(penalty: Penalty, coefficients: np.ndarray) -> np.ndarray:
    return penalty.shrunk | (coefficients <= penalty.lower) | (coefficients >= penalty.upper)


def _is_higher(
    family: Family, observations: Observations, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Whether the `first` coefficients have a likelihood that is more than negligibly higher."""
    high, low = (loglik_and_score(family, observations, at)[0] for at in (first, second))
    return high > low + 1e-6 * weight_unit(observations) + 10 * ROUNDING * np.abs(high)


def _start(
    family: Family, observations: Observations, penalty: Penalty, search: bool
) -> np.ndarray:
    """The fit of a like ridge problem if there is to be a `search`, or else of the intercepts."""
    counts, weights = observations.counts, row_weights(observations)
    free = penalty.intercept | search
    sizes = np.ones(len(free))
    for part, place in part_slices(observations).items() if search else ():
        squares = project(observations.designs[part] ** 2, weights).sum(axis=0)
        sizes[place] = np.sqrt(squares / max(total(weights).sum(), 1e-300))
    weak = _WEAK_RIDGE * np.median(weight_unit(observations))
    ridge = penalty.ridge + penalty.lasso * sizes + weak * sizes**2

    def refit(held: np.ndarray, values: np.ndarray) -> np.ndarray:
        found = _refit(family, observations, held, values, ridge=ridge)
        return np.where(found.status[:, None] == Status.NOT_CONVERGED, values, found.coefficients)

    start = refit(~free, np.zeros((len(counts), len(free))))
    clipped = start.clip(penalty.lower, penalty.upper)
    if (outside := (clipped != start).any(axis=1, keepdims=True)).any():
        start = np.where(outside, refit(~free | penalty.bounded, clipped), start)
    return start


def _finish(
    family: Family, observations: Observations, penalty: Penalty, solution: Solution
) -> Estimates:
    reached = solution.coefficients
    held = _held(penalty, reached)
    final = _refit(family, observations, held, reached, resume=True)
    # Dropping an aliased column, or following a flat direction, can cross another's bound.
    strayed = (final.coefficients < penalty.lower) | (final.coefficients > penalty.upper)
    if strayed.any():
        held = held | (strayed.any(axis=1, keepdims=True) & penalty.bounded)
        final = _refit(family, observations, held, reached, resume=True)
    coefficients = final.coefficients

    # The held coefficients are at their optimum only if the others had nothing left to gain.
    settled = solution.converged & ~_is_higher(family, observations, coefficients, reached)
    optimal = settled | ~held.any(axis=1)
    informative = final.status != Status.NO_INFORMATION
    trusted = (optimal | ~informative)[:, None]
    limit = np.where(trusted | final.aliased, final.limit, 0)
    # The likelihood may level off on the way to a bound, which is then the estimate.
    at_bound = (coefficients + limit).clip(penalty.lower, penalty.upper) - coefficients
    return final._replace(
        limit=np.where(informative[:, None], np.where(np.isinf(limit), at_bound, limit), np.nan),
        root=np.where((optimal & ~held.any(axis=1))[:, None, None], final.root, np.nan),
        flat=final.flat & trusted,
        status=np.where(trusted[:, 0], final.status, Status.NOT_CONVERGED).astype("int8"),
        passes=final.passes + solution.passes,
    )


def _refit(
    family: Family,
    observations: Observations,
    held: np.ndarray,
    values: np.ndarray,
    *,
    ridge: np.ndarray | None = None,
    resume: bool = False,
) -> Estimates:
    """A Newton fit in which the `held` coefficients keep their (B, P) `values`."""
    held = np.broadcast_to(held, values.shape)
    designs, offsets, kept = {}, dict(observations.offsets), np.asarray(~held.all(axis=0))
    for part, place in part_slices(observations).items():
        design, fixed = observations.designs[part], np.where(held, values, 0)[:, place]
        if fixed.any():
            offsets[part] = offsets.get(part, 0) + linear(design, fixed)
        kept[place.start] |= not kept[place].any()  # a part needs a column, if only of zeros
        free = ~held[:, None, place][..., kept[place]]
        design = design if kept[place].all() else design[..., kept[place]]
        designs[part] = design if free.all() else design * free
    fitted = estimate(
        family,
        observations._replace(designs=designs, offsets=offsets),
        start=np.where(held, 0, values)[:, kept] if resume else None,
        ridge=None if ridge is None else ridge[kept],
    )

    def widened(array: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        whole = otherwise.copy()
        whole[:, kept] = np.where(held[:, kept], otherwise[:, kept], array)
        return whole

    never = np.zeros(values.shape, bool)
    return fitted._replace(
        coefficients=widened(fitted.coefficients, values),
        limit=widened(fitted.limit, np.zeros_like(values)),
        aliased=widened(fitted.aliased, never),
        flat=widened(fitted.flat, never),
        root=fitted.root if kept.all() else np.broadcast_to(np.nan, (*values.shape, len(kept))),
    )
