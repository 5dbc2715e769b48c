"""Adjustment of p-values for the number of tests."""

import numpy as np
from numpy.typing import ArrayLike

ADJUSTMENTS = ("bh", "by", "holm", "none")


def check_adjustment(method: str) -> None:
    if method not in ADJUSTMENTS:
        raise ValueError(f"adjust={method!r} is not one of: {', '.join(ADJUSTMENTS)}.")


def adjusted(p_values: ArrayLike, method: str = "bh") -> np.ndarray:
    """Benjamini-Hochberg, Benjamini-Yekutieli or Holm p-values. A NaN is not counted as a test."""
    check_adjustment(method)
    result = np.array(p_values, float)
    if result.ndim != 1 or ((result < 0) | (result > 1)).any():
        raise ValueError("Give one p-value for each test, from 0 to 1, or NaN where there is none.")
    order = np.argsort(result)[: np.count_nonzero(~np.isnan(result))]
    ranks = np.arange(1, len(order) + 1)
    if method == "holm":
        result[order] = np.maximum.accumulate(result[order] * ranks[::-1])
    elif method != "none":
        tests = len(order) * (1 if method == "bh" else (1 / ranks).sum())
        result[order] = np.minimum.accumulate((result[order] * tests / ranks)[::-1])[::-1]
    return np.minimum(result, 1)
