"""Each row's expected information: its squared scores, summed over every possible count.

The sum marches up the counts in panels of 16, 32, 64, ... Each takes 16 whole counts, with weights
that are exact for polynomials, so the cost grows with the logarithm of the mean.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from jaxcount.families import POISSON, Family
from jaxcount.inference.fitted import Fitted
from jaxcount.inference.kernels import Predictors, scores

_NODES, _LEVELS = 16, 48
_ROWS = 2**12  # summed at a time
_MOST_PANELS = 600
_ERROR = 1e-10  # in the probability of one panel
_SPACING, _POINTS = 1 / 16, 6  # of the table's count predictors, and those that each row reads
_ROUGH = 1e-5  # a relative sixth difference, which is 200 times the error of interpolating


def row_information(family: Family, predictors: Predictors) -> np.ndarray:
    """(K, K, B, R) for the K predictors; NaN where the sum does not settle."""
    if family.distribution is POISSON.distribution:
        return np.exp(predictors[0])[None, None]
    stacked = np.array(np.broadcast_arrays(*predictors))
    information = _interpolated(family, stacked)
    left = np.isnan(information).any(axis=(0, 1))
    if left.any():
        information[:, :, left] = _summed(family, stacked[:, left])
    return information


def _summed(family: Family, predictors: np.ndarray) -> np.ndarray:
    size, rows = len(predictors), predictors.reshape(len(predictors), -1)
    blocks = [_march(family, rows[:, at : at + _ROWS]) for at in range(0, rows.shape[1], _ROWS)]
    return np.concatenate(blocks, axis=2).reshape(size, *predictors.shape)


def _interpolated(family: Family, predictors: np.ndarray) -> np.ndarray:
    """From a table, where many rows differ in the count predictor alone. NaN for the other rows."""
    count, others = predictors[0], predictors[1:, :, :1]
    tabled = np.isfinite(count) & (predictors[1:] == others).all(axis=0)
    lowest = np.where(tabled, count, np.inf).min(axis=1, keepdims=True)
    steps = np.where(tabled, count - lowest, 0) / _SPACING
    length = steps.max() + _POINTS + 1
    if 2 * length * len(count) > tabled.sum():
        return np.full((len(predictors), *predictors.shape), np.nan)
    window = np.arange(_POINTS) - (_POINTS // 2 - 1)
    grid = lowest + _SPACING * (np.arange(int(length)) + window[0])
    table = _summed(family, np.array(np.broadcast_arrays(grid, *others)))
    spread = np.sqrt(np.einsum("iibg->ibg", table))[..., :-_POINTS]
    smooth = (np.abs(np.diff(table, _POINTS)) <= _ROUGH * spread * spread[:, None]).all(axis=(0, 1))
    first = steps.astype(np.intp)
    to_powers = np.linalg.inv(np.vander(window, increasing=True))
    shares = np.moveaxis(polynomial.polyvander(steps - first, _POINTS - 1) @ to_powers, 2, 0)
    datasets = np.arange(len(count))[:, None]
    values = sum(share * table[:, :, datasets, first + k] for k, share in enumerate(shares))
    return np.where(tabled & smooth[datasets, first], values, np.nan)


def whitened_information(rows: Fitted, information: np.ndarray) -> np.ndarray:
    """(B, P, P): the rows' information together, in the coordinates of `rows.root`."""
    moves = [np.broadcast_to(x, (*rows.counts.shape, x.shape[2])) for x in rows.whitened()]
    return np.asarray(
        sum(
            left.mT @ sum(rows.weighted(x)[..., None] * y for x, y in zip(own, moves, strict=True))
            for left, own in zip(moves, information, strict=True)
        )
    )


def _march(family: Family, predictors: np.ndarray) -> np.ndarray:
    size, n_rows = predictors.shape
    offsets, weights, roughness = _rules()
    information, mass = np.zeros((size, size, n_rows)), np.zeros(n_rows)
    start, level = np.zeros(n_rows), np.zeros(n_rows, int)
    settled = np.zeros(n_rows, bool)
    active = np.flatnonzero(np.isfinite(predictors).all(axis=0))
    for _ in range(_MOST_PANELS):
        if not len(active):
            break
        own = level[active]
        counts = start[active, None] + offsets[own]
        log_p, *slopes = scores(family, list(predictors[:, active, None]), np.maximum(counts, 0))
        chances = np.exp(log_p)
        # The two outer counts show whether a peak hides between the nodes.
        falling = log_p[:, -1] <= log_p[:, -2]
        hidden = (log_p[:, 1] > log_p[:, 0]) & falling & (np.ptp(log_p, axis=1) > 30)
        error = np.abs(np.einsum("rjn,rn->rj", roughness[own], chances)).sum(axis=1)
        taken = (own == 0) | ((error < _ERROR) & ~hidden)
        shares = np.where(taken[:, None], weights[own] * chances, 0)
        used = np.where(shares != 0, slopes, 0)
        information[:, :, active] += np.einsum("irn,jrn->ijr", used * shares, used)
        mass[active] += shares.sum(axis=1)
        start[active] += taken * _NODES * 2.0**own
        level[active] = np.minimum(own + np.where(taken, error < _ERROR, -1), _LEVELS - 1)
        spent = (mass[active] > 1 - 1e-6) & (chances[:, -1] * start[active] < 1e-12)
        settled[active] = taken & falling & (spent | (log_p[:, -1] == -np.inf))
        active = active[~settled[active] & (start[active] < 2.0**53) & ~np.isnan(mass[active])]
    return np.where(settled, information, np.nan)


@cache
def _rules() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each panel length: the counts, their weights, and what measures the rule's error."""
    offsets, weights, roughness = [], [], []
    steps = np.arange(_NODES)
    for length in _NODES * 2.0 ** np.arange(_LEVELS):
        nodes = steps + np.round((length - _NODES) * np.sin(np.pi / 2 * steps / steps[-1]) ** 2)
        to_series = np.linalg.inv(chebyshev.chebvander((2 * nodes + 1) / length - 1, steps[-1]))
        exact = length == _NODES
        offsets.append([-1, *nodes, length])
        weights.append(np.pad(np.ones(_NODES) if exact else _sums(length) @ to_series, 1))
        roughness.append(np.pad(0 * to_series[-2:] if exact else to_series[-2:], ((0, 0), (1, 1))))
        roughness[-1] *= length
    return np.array(offsets), np.array(weights), np.array(roughness)


def _sums(length: float) -> np.ndarray:
    """Each Chebyshev polynomial's sum over a panel, by the Gauss rule of equally spaced points."""
    degree = np.arange(1, _NODES // 2)
    coupling = degree * np.sqrt((1 - (degree / length) ** 2) / (4 * degree**2 - 1))
    points, vectors = np.linalg.eigh(np.diag(coupling, -1))
    return length * vectors[0] ** 2 @ chebyshev.chebvander(points, _NODES - 1)
