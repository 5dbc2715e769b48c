"""Observed against expected frequencies, and the chi-square test that compares them."""

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.inference import kernels
from jaxcount.inference.fitted import Fitted, by_dataset, totals_by
from jaxcount.inference.model import Model, check_whole

_USUAL_TOP, _HIGHEST_TOP = 100, 10_000


def frequency_table(model: Model, max_count: int | None = None) -> pd.DataFrame:
    """The last row of each dataset holds that count and all above it."""
    model.require_distribution("A table of expected frequencies")
    if max_count is not None:
        check_whole("max_count", max_count, 0, _HIGHEST_TOP)
    usual = np.clip(model.problem.largest, 1, _USUAL_TOP).astype(int)
    tops = usual if max_count is None else np.full(len(model), int(max_count))
    counts = np.arange(tops.max() + 1)
    observed, expected = by_dataset(model, lambda rows: _tally(rows, tops[rows.datasets], counts))
    expected[~model.usable] = np.nan
    columns = {"count": np.tile(counts, len(model)), "observed": observed, "expected": expected}
    frame = model.frame({"count": counts}, columns)
    return frame[(counts <= tops[:, None]).ravel()].reset_index(drop=True)


def _tally(rows: Fitted, tops: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A count that is censored below the last row is shared out as the model would have it."""
    shared = rows.censored & (rows.counts < tops[:, None]) & (rows.weights > 0)
    cells = np.minimum(rows.counts, tops[:, None]).astype(int)
    observed = totals_by(cells, rows.weights * ~shared, len(counts))
    expected, size = np.zeros(observed.shape), rows.total(1)
    log_tail = rows.evaluate(kernels.log_at_least, rows.counts * shared) if shared.any() else None
    for count in range(tops.max()):
        log_p = rows.evaluate(kernels.log_prob, count)
        expected[:, count] = (
            size * np.exp(log_p[:, 0]) if log_p.shape[1] == 1 else rows.total(np.exp(log_p))
        )
        if log_tail is not None:
            share = np.where(shared & (rows.counts <= count), np.exp(log_p - log_tail), 0)
            observed[:, count] += rows.total(share)
    for table in (observed, expected) if shared.any() else (expected,):
        table[counts >= tops[:, None]] = 0
        table[np.arange(len(tops)), tops] = np.maximum(size - table.sum(axis=1), 0)
    return observed, expected


def goodness_of_fit(model: Model, min_expected: float = 5.0) -> pd.DataFrame:
    """Pearson's test on cells that are pooled, from 0 up, until each expects `min_expected`."""
    model.require_distribution("A goodness-of-fit test")
    if not min_expected > 0:
        raise ValueError(f"min_expected must be positive, such as 5, and {min_expected!r} is not.")
    statistic, cells = by_dataset(model, lambda rows: _pooled(*_cells(rows), min_expected))
    # Slopes move probability between rows, and hardly between cells: each part costs one degree.
    df = cells - 1 - len(model.family.parts)
    testable = model.usable & (df > 0)
    columns = {"statistic": statistic, "df": df, "p_value": special.chdtrc(df, statistic)}
    # Estimates from the unpooled counts cost less than that, but never less than nothing.
    columns["p_value_high"] = special.chdtrc(cells - 1, statistic)
    columns = {name: np.where(testable, value, np.nan) for name, value in columns.items()}
    return model.frame({}, {**columns, "cells": cells})


def _cells(rows: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies of single counts or, where there are too many, of ever wider ranges.

    The last cell starts no higher than any censored count.
    """
    used, steps = rows.weights > 0, np.arange(_USUAL_TOP + 1)
    highest = np.where(used, rows.counts, 0).max(axis=1) + 1
    highest = np.minimum(highest, np.where(used & rows.censored, rows.counts, np.inf).min(axis=1))
    if highest.max() <= _USUAL_TOP:
        observed, expected = _tally(rows, highest.astype(int), steps[: int(highest.max()) + 1])
        return observed.T, expected.T
    lowest = np.where(used & (rows.counts > 0), rows.counts, highest[:, None]).min(axis=1)
    ranges = np.geomspace(np.maximum(lowest, 1), np.maximum(highest, 1), len(steps) - 2, axis=1)
    ranges = np.pad(np.round(ranges), ((0, 0), (2, 0))) * (highest[:, None] > _USUAL_TOP)
    edges = np.minimum(np.maximum(steps, ranges), highest[:, None])
    seen = [rows.total(rows.counts >= edge[:, None]) for edge in edges.T]
    due = [rows.total(np.exp(rows.evaluate(kernels.log_at_least, x[:, None]))) for x in edges.T]
    observed, expected = (-np.diff(tails, axis=0, append=0) for tails in (seen, due))
    return observed, expected


def _pooled(
    observed: np.ndarray, expected: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """The statistic and the number of pools, from (cells, B) frequencies."""
    left = np.cumsum(expected[::-1], axis=0)[::-1] - expected
    statistic, pools, seen, due = np.zeros((4, observed.shape[1]))
    for cell in range(len(observed)):
        seen, due = seen + observed[cell], due + expected[cell]
        closed = ((due >= least) & (left[cell] >= least)) | (cell == len(observed) - 1)
        statistic, pools = statistic + np.where(closed, (seen - due) ** 2 / due, 0), pools + closed
        seen, due = seen * ~closed, due * ~closed
    return statistic, pools.astype(int)
