"""Random counts from fitted rows."""

import numpy as np

from jaxcount.families import Family
from jaxcount.inference import kernels

_BLOCK = 2**12  # distributions tabulated at a time
_STEP, _LONGEST = 32, 512  # counts in a table
_REUSE = 8  # draws from each distribution that pay for its table


def generator(seed: int, datasets: np.ndarray) -> np.random.Generator:
    """A chunk's own random stream, so that results do not depend on the order of the work."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number from 0 up, such as 1, and {seed!r} is not.")
    return np.random.default_rng([int(seed), int(datasets[0])])


def sample(
    family: Family,
    predictors: kernels.Predictors,
    members: np.ndarray,
    n_rows: int,
    random: np.random.Generator,
) -> np.ndarray:
    """(M, n_rows) counts: a set for each of the `members`, which are datasets of the predictors.

    Small counts come from tables of probabilities, which replicates share and which need no
    sampler to be compiled. The distribution's own sampler draws the rest.
    """
    stacked = np.array(np.broadcast_arrays(*predictors))
    distinct = stacked.reshape(len(stacked), -1)
    places = np.arange(distinct.shape[1]).reshape(stacked.shape[1:])
    which = np.broadcast_to(places[members], (len(members), n_rows)).ravel()
    counts = np.full(len(which), np.nan)
    if places.size <= max(_BLOCK, len(which) / _REUSE):
        order = np.argsort(which, kind="stable")
        firsts = np.arange(0, places.size, _BLOCK)
        blocks = np.split(order, np.searchsorted(which[order], firsts[1:]))
        for first, draws in zip(firsts, blocks, strict=True):
            cdf = _table(family, distinct[:, first : first + _BLOCK])
            counts[draws] = _invert(cdf, which[draws] - first, random.uniform(size=len(draws)))
    left = np.isnan(counts) & ~np.isnan(distinct).any(axis=0)[which]
    if left.any():
        seeds = random.integers(2**53, size=left.sum()).astype(float)
        counts[left] = kernels.evaluate(family, kernels.draw, list(distinct[:, which[left]]), seeds)
    return counts.reshape(-1, n_rows)


def _table(family: Family, predictors: np.ndarray) -> np.ndarray:
    """Each distribution's cumulative probabilities; NaN for one that the table cannot hold."""
    size = predictors.shape[1]
    pieces: list[np.ndarray] = []
    mass, active = np.zeros(size), np.arange(size)
    while len(active) and len(pieces) * _STEP < _LONGEST:
        counts, at = len(pieces) * _STEP + np.arange(_STEP), list(predictors[:, active, None])
        pieces.append(np.zeros((size, _STEP)))
        pieces[-1][active] = np.exp(kernels.evaluate(family, kernels.log_prob, at, counts))
        mass += pieces[-1].sum(axis=1)
        active = active[(mass[active] < 1 - 1e-10) | (pieces[-1][active, -1] > 1e-12)]
    mass[active] = np.nan
    return np.hstack(pieces).cumsum(axis=1) / mass[:, None]


def _invert(cdf: np.ndarray, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """One search serves all rows, once each is lifted above the one before."""
    held = ~np.isnan(cdf[:, -1])
    lifted = np.where(held[:, None], np.minimum(cdf, 1), 0) + 2 * np.arange(len(cdf))[:, None]
    counts = np.searchsorted(lifted.ravel(), uniform + 2 * rows, "right") - rows * cdf.shape[1]
    return np.where(held[rows], counts, np.nan)
