"""Equal counts collapse into weights."""

import numpy as np


def tally(counts: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each dataset's distinct counts and their total weights, padded with weight 0."""
    datasets, rows = counts.shape
    if weights is None:
        ordered = np.sort(counts, axis=1)
    else:
        order = np.argsort(counts, axis=1)
        ordered = np.take_along_axis(counts, order, axis=1)
        weights = np.take_along_axis(np.broadcast_to(weights, counts.shape), order, axis=1)
    is_first = np.ones(counts.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    firsts = np.flatnonzero(is_first)
    if weights is None:
        totals = np.diff(firsts, append=counts.size)
    else:
        totals = np.add.reduceat(weights.ravel(), firsts)
    distinct = np.bincount(firsts // rows, minlength=datasets)
    filled = np.arange(distinct.max()) < distinct[:, None]
    values, frequencies = np.ones(filled.shape), np.zeros(filled.shape)
    values[filled], frequencies[filled] = ordered.ravel()[firsts], totals
    return values, frequencies
