"""The datasets of a long table, found and laid out without a loop over them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxcount.data.columns import Column
from jaxcount.data.factor import recode
from jaxcount.data.table import RowNames


def find_groups(
    keys: Sequence[Column], titles: Sequence[str | None]
) -> tuple[np.ndarray, pd.Index]:
    """Each row's group (-1 if a key is missing), and the groups in order of first appearance."""
    complete = ~np.logical_or.reduce([key.missing() for key in keys])
    rows = np.flatnonzero(complete)
    codes, _ = pd.factorize(keys[0].values[rows])
    for key in keys[1:]:
        inner, distinct = pd.factorize(key.values[rows])
        codes, _ = pd.factorize(codes * len(distinct) + inner)
    first = rows[np.diff(np.maximum.accumulate(codes), prepend=-1) > 0]
    labels = [
        pd.Index(key.take(first).to_pandas())
        if key.levels is None
        else key.levels[key.values[first]]
        for key in keys
    ]
    groups = np.full(len(complete), -1)
    groups[rows] = codes
    if len(keys) == 1:
        return groups, labels[0].rename(titles[0])
    return groups, pd.MultiIndex.from_arrays(labels, names=titles)


def match_groups(keys: Sequence[Column], names: pd.Index, row_name: RowNames) -> np.ndarray:
    """The position in `names` of each new row's group, or -1 if a key is missing."""
    groups, found = find_groups(keys, names.names)
    label = "The by= column " + " and ".join(map(repr, names.names))
    return recode(groups, found, names, label, row_name)


def sort_by_group(groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a group, ordered by it, and the size of each group."""
    sizes = np.bincount(groups + 1, minlength=n_groups + 1)
    narrow = (groups + 1).astype(np.min_scalar_type(n_groups))  # NumPy radix-sorts 16 bits
    return np.argsort(narrow, kind="stable")[sizes[0] :], sizes[1:]


def starts_of(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


def padded_index(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's rows (B, R), padded with its first, and which of them are not padding."""
    steps = np.arange(sizes.max(initial=1))
    real = steps < sizes[:, None]
    return np.where(sizes > 0, starts, 0)[:, None] + steps * real, real


def flat_index(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The groups' rows, one group after another."""
    return np.repeat(starts - starts_of(sizes), sizes) + np.arange(sizes.sum())


def dense_codes(codes: np.ndarray, real: np.ndarray | None = None) -> np.ndarray:
    """Renumber each dataset's codes (B, R) as 0, 1, ..., with none spent on rows not `real`."""
    if real is not None:
        codes = np.where(real, codes, np.where(real, codes, 0).max(axis=1, keepdims=True))
    order = np.argsort(codes, axis=1)
    ordered = np.take_along_axis(codes, order, axis=1)
    dense = np.empty(codes.shape, np.intp)
    ranks = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) > 0, axis=1)
    np.put_along_axis(dense, order, ranks, axis=1)
    return dense
