"""Size factors: how deeply each sample of a wide table was counted."""

from typing import Any

import numpy as np

from jaxcount.data.cells import Cells, by_dataset, chunks, is_sparse, read_matrix
from jaxcount.data.checks import Place, check_values
from jaxcount.data.table import RowNames, suggest

_METHODS = ("total", "median_ratio")


def size_factors(counts: Any, method: str = "total") -> np.ndarray:
    """One factor for each row of `counts` (observations x datasets), to pass as `exposure=`.

    "total" is the row's sum. "median_ratio" is the median of its ratios to each dataset's
    geometric mean, over the datasets that have no zero (Anders and Huber 2010). Either is scaled
    to a geometric mean of 1. Datasets with a missing cell are left out.
    """
    if method not in _METHODS:
        raise ValueError(
            f"There is no size-factor method {method!r}. {suggest(str(method), _METHODS)}"
        )
    matrix = read_matrix(counts, "counts")
    if matrix.values.ndim != 2 or 0 in matrix.values.shape:
        raise ValueError(f"counts has shape {matrix.values.shape}. Give (observations, datasets).")
    names = range(matrix.values.shape[1]) if matrix.names is None else matrix.names
    place = Place("counts", RowNames(matrix.labels), names)
    cells = check_values("counts", Cells(by_dataset(matrix.values)), place)
    factors = _totals(cells) if method == "total" else _median_ratios(cells)
    if not factors.any():
        raise ValueError("Size factors need a dataset with a positive count and no missing cell.")
    return factors / np.exp(np.log(factors[factors > 0]).mean())


def _totals(cells: Cells) -> np.ndarray:
    totals = np.zeros(cells.values.shape[1])
    for datasets in chunks(*cells.values.shape):
        block = cells.values[datasets[0] : datasets[-1] + 1].astype(np.float64)
        if cells.gaps:
            block = block[np.isfinite(np.asarray(block.sum(axis=1)).ravel())]
        totals += np.asarray(block.sum(axis=0)).ravel()
    return totals


def _median_ratios(cells: Cells) -> np.ndarray:
    values = cells.values
    n_datasets, n_rows = values.shape
    candidates = np.arange(n_datasets)
    if is_sparse(values):
        candidates = np.flatnonzero(np.diff(values.indptr) == n_rows)
    log_means = np.empty(len(candidates))
    with np.errstate(divide="ignore"):
        for run in chunks(len(candidates), n_rows):
            log_means[run] = np.log(cells.take(candidates[run])).mean(axis=1)
    usable = np.isfinite(log_means)
    if not usable.any():
        raise ValueError(
            "Every dataset has a zero or a missing cell, so there is no median of ratios. "
            "Use method='total'."
        )
    datasets, log_means = candidates[usable], log_means[usable]
    values = values[datasets].tocsc() if is_sparse(values) else values
    factors = np.empty(n_rows)
    for rows in chunks(n_rows, len(datasets)):
        block = values[:, rows[0] : rows[-1] + 1]
        block = block.toarray() if is_sparse(block) else block[datasets]
        factors[rows] = np.median(np.log(block, dtype=np.float64) - log_means[:, None], axis=0)
    return np.exp(factors)
