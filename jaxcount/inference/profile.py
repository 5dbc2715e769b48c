"""Profile-likelihood intervals. Both ends, in all datasets, are sought as one batch of fits."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jaxcount.core.design import linear
from jaxcount.core.likelihood import part_slices
from jaxcount.core.status import Status
from jaxcount.inference.covariance import with_observed
from jaxcount.inference.fitted import Fitted, by_dataset
from jaxcount.inference.hypotheses import Name, find_all
from jaxcount.inference.likelihood_ratio import warn_if_robust
from jaxcount.inference.model import Model
from jaxcount.inference.refitting import refit, subset, without_columns
from jaxcount.inference.small_sample import normal_reach

_MOST_STEPS = 80
_CLOSE = 1e-6  # in the square root of the likelihood-ratio statistic
_FIRST, _FAR = 4.0, 40.0  # changes in a linear predictor

# From members, their starts, and whether to look for other maxima: the root of the likelihood-ratio
# statistic, the coefficients, and whether the fit converged.
Evaluate = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def profile_table(model: Model, terms: Name | Sequence[Name] | None, level: float) -> pd.DataFrame:
    """An end is infinite where the likelihood never falls far enough, and NaN if it was lost."""
    model.require_maximum("A profile interval")
    warn_if_robust(model, "A profile interval")
    places = list(range(len(model.labels))) if terms is None else find_all(model, terms)
    target = normal_reach(level)

    def work(rows: Fitted) -> np.ndarray:
        return np.stack([_ends(model, rows, place, target) for place in places], axis=1)

    ends = by_dataset(with_observed(model), work, depth=2 * len(model.labels))
    keys = {name: [column[place] for place in places] for name, column in model.keys.items()}
    columns = {"conf_low": ends[..., 0], "conf_high": ends[..., 1]}
    return model.frame(keys, {"estimate": model.estimate[:, places], **columns})


def _ends(model: Model, rows: Fitted, place: int, target: float) -> np.ndarray:
    """(B, 2) for the coefficient at `place`. The members are each dataset's two sides."""
    estimates, datasets = model.estimates, rows.datasets
    scale = (np.ones(len(model)) if model.scale is None else model.scale)[datasets]
    limit, aliased = estimates.limit[datasets, place], estimates.aliased[datasets]
    owner, side = np.repeat(np.arange(len(datasets)), 2), np.tile([-1.0, 1.0], len(datasets))
    part, slices = model.labels[place][0], part_slices(rows.observations)
    column = rows.observations.designs[part][..., place - slices[part].start]
    held = without_columns(rows.observations, aliased | (np.arange(aliased.shape[1]) == place))

    def evaluate(members: np.ndarray, start: np.ndarray, search: np.ndarray) -> tuple:
        own, value = owner[members], start[:, place]
        some = subset(held, own)
        fixed = (column if len(column) == 1 else column[own]) * value[:, None]
        some = some._replace(offsets={**some.offsets, part: some.offsets.get(part, 0) + fixed})
        found = refit(model.family, some, start, search)
        coefficients = np.where(np.arange(start.shape[1]) == place, start, found.coefficients)
        fall = np.maximum(estimates.loglik[datasets[own]] - found.loglik, 0) / scale[own]
        return np.sqrt(2 * fall), coefficients, found.status != Status.NOT_CONVERGED

    # The other coefficients follow along the covariance, or an infinite one's flat directions.
    root = np.where((rows.flat & (limit == 0)[:, None])[..., None], 0, rows.root)
    covariance = np.einsum("njp,nj->np", root, root[:, :, place])
    path = covariance / covariance[:, place, None]
    reach = np.zeros(len(datasets))
    for name, design in rows.observations.designs.items():
        moves = np.where(rows.weights > 0, np.abs(linear(design, path[:, slices[name]])), 0)
        reach = np.maximum(reach, moves.max(axis=1))
    first = np.minimum(target * np.sqrt(covariance[:, place] * scale) * reach, _FIRST)
    first = np.where(model.usable[datasets] & ~aliased[:, place], first, np.nan)[owner]
    endless = limit[owner] == side * np.inf
    origin, step = estimates.coefficients[datasets[owner]], side / reach[owner]
    first[endless] = np.nan
    far = _FAR + np.where(limit[owner] == 0, 0, np.abs(origin[:, place] / step))
    distance = _crossing(evaluate, origin, path[owner] * step[:, None], place, first, far, target)
    return np.where(endless, limit[owner], origin[:, place] + step * distance).reshape(-1, 2)


def _crossing(
    evaluate: Evaluate,
    origin: np.ndarray,
    tangent: np.ndarray,
    place: int,
    first: np.ndarray,
    far: np.ndarray,
    target: float,
) -> np.ndarray:
    """How far along `tangent` each member's profile reaches `target`, by safeguarded secants.

    A crossing counts once a full search has found no higher maximum there. A profile that is level
    at `far` has none; much further out, the kernels would overflow.
    """
    size, pace = len(first), tangent[:, place].copy()
    result, trial, point = np.full(size, np.nan), first.copy(), origin.copy()
    inner, last, last_height = np.zeros((3, size))
    outer, searching = np.full(size, np.inf), np.zeros(size, bool)
    members = np.flatnonzero(np.isfinite(first))
    for step in range(_MOST_STEPS):
        if not len(members):
            break
        at, searched = trial[members], searching[members]
        start = point[members] + tangent[members] * (at - inner[members])[:, None]
        start[:, place] = origin[members, place] + pace[members] * at
        height, found, converged = evaluate(members, start, searched)
        inside = height < target
        moved = converged & (at > inner[members] * (1 + 1e-4))
        slopes = (found - point[members]) / (at - inner[members])[:, None]
        tangent[members[moved]] = slopes[moved]
        point[members[inside]], inner[members[inside]] = found[inside], at[inside]
        outer[members[~inside]] = at[~inside]
        close = np.abs(height - target) < _CLOSE
        voided = inside & ~close & (at == last[members])  # by a higher maximum at the same place
        outer[members[voided]] = np.inf

        low, high = inner[members], outer[members]
        rise = height - last_height[members]
        secant = at + (target - height) * (at - last[members]) / rise
        usable = (secant > low) & (secant < high) & (step < 8 or step % 3 > 0)
        beyond = at >= far[members]
        furthest = np.where(beyond, 4 * low, np.minimum(4 * low, far[members]))
        ahead = np.where(
            high < np.inf,
            np.where(usable, secant, (low + high) / 2),
            np.where(usable, np.minimum(secant, furthest), furthest),
        )
        arrived = close | (high - low < 1e-9 * low)
        levelled = beyond & (high == np.inf) & (np.abs(rise) < 1e-3)
        trial[members] = np.where(arrived, np.where(close, at, high), ahead)
        searching[members] |= arrived
        last[members], last_height[members] = np.where(arrived, trial[members], at), height
        done = arrived & searched
        result[members] = np.where(done & converged, at, np.where(levelled, np.inf, np.nan))
        members = members[~(done | levelled)]
    return result
