"""Predictions, their intervals and simulated counts, for the fitted rows or for new ones."""

from typing import Any

import numpy as np
import pandas as pd

from jaxcount.families import Family
from jaxcount.inference import kernels
from jaxcount.inference.fitted import Fitted, by_row, row_table, std_error_of
from jaxcount.inference.model import Model, check_whole
from jaxcount.inference.small_sample import reach

KINDS = ("mean", "rate", "variance", "zero", "probability", "quantile")

_MOST_DRAWS = 2**30
_SLACK = 1e-12  # keeps the quantile of P(Y <= n) at n, however the two were rounded
_ERRORS = np.linspace(-4, 4, 33)  # of the fitted mean, in standard errors


def predict(
    model: Model,
    new_data: Any = None,
    kind: str = "mean",
    k: int | None = None,
    q: float | None = None,
    **given: Any,
) -> np.ndarray:
    at = _check_kind(model, kind, k, q)
    return by_row(model, lambda rows: [_estimate(model, rows, kind, at)], new_data, **given)[0]


def interval_table(
    model: Model,
    new_data: Any = None,
    kind: str = "mean",
    interval: str = "confidence",
    level: float = 0.95,
    k: int | None = None,
    **given: Any,
) -> pd.DataFrame:
    if interval not in ("confidence", "prediction"):
        raise ValueError(f"interval must be 'confidence' or 'prediction', not {interval!r}.")
    if kind == "quantile" or (interval == "prediction" and kind != "mean"):
        raise ValueError(f"kind={kind!r} has no {interval} interval. Use kind='mean'.")
    if interval == "prediction":
        model.require_distribution("A prediction interval")
    at, critical = _check_kind(model, kind, k, None), reach(model, level)

    def work(rows: Fitted) -> list[np.ndarray]:
        estimate = _estimate(model, rows, kind, at)
        if interval == "prediction":
            columns = _prediction(rows, level)
        else:
            columns = _confidence(rows, kind, at, estimate, critical[rows.datasets])
        certain = (0, estimate, estimate)
        if kind != "rate":
            columns = [_unexposed(rows, *pair) for pair in zip(columns, certain, strict=True)]
        return [estimate, *columns]

    depth = len(model.labels) + (len(_ERRORS) if interval == "prediction" else 0)
    values = by_row(model, work, new_data, depth, **given)
    return row_table(model, ("estimate", "std_error", "conf_low", "conf_high"), values)


def simulate(
    model: Model, n: int = 1, seed: int = 0, new_data: Any = None, **given: Any
) -> np.ndarray:
    """`n` sets of counts on the first axis, each laid out as `predict` lays out its result."""
    model.require_distribution("Simulation")
    check_whole("n", n, 1, _MOST_DRAWS // max(int(model.problem.sizes.sum()), 1))

    def work(rows: Fitted) -> Any:
        random = kernels.generator(seed, rows.datasets)
        counts = kernels.sample(rows.family, rows.predictors, (n, *rows.counts.shape), random)
        return _unexposed(rows, counts, 0)

    return by_row(model, work, new_data, n, **given)


def _check_kind(model: Model, kind: str, k: int | None, q: float | None) -> float:
    """The count or the probability that this kind of prediction is made at."""
    if kind not in KINDS:
        raise ValueError(f"There is no kind {kind!r}. Choose one of: {', '.join(KINDS)}.")
    for name, value, owner in (("k", k, "probability"), ("q", q, "quantile")):
        if (value is None) == (kind == owner):
            raise ValueError(f"kind={owner!r} and {name}= go together. Give both or neither.")
    if kind in ("zero", "probability", "quantile"):
        model.require_distribution(f"kind={kind!r}")
    if k is not None:
        check_whole("k", k, 0, 2**53)
    if q is not None and not (np.ndim(q) == 0 and 0 < q < 1):
        raise ValueError(f"q must be one number between 0 and 1, such as 0.5, and {q!r} is not.")
    return float(k or q or 0)


def _estimate(model: Model, rows: Fitted, kind: str, at: float) -> np.ndarray:
    if kind in ("zero", "probability"):
        return _unexposed(rows, np.exp(rows.evaluate(kernels.log_prob, at)), at == 0)
    if kind == "quantile":
        alone = [predictor[..., None] for predictor in rows.predictors]
        return _unexposed(rows, _quantile(rows.family, alone, np.ones(1), at), 0)
    if kind == "variance":
        scale = 1 if model.scale is None else model.scale[rows.datasets, None]
        return _unexposed(rows, scale * rows.evaluate(kernels.variance), 0)
    mean = rows.evaluate(kernels.mean)
    if kind == "rate":  # with no exposure, the predictors are those of one unit
        return mean / np.where(rows.exposure == 0, 1, rows.exposure)
    return _unexposed(rows, mean, 0)


def _unexposed(rows: Fitted, values: np.ndarray, certain: Any) -> np.ndarray:
    """With no exposure the count is 0 for certain."""
    if (rows.exposure > 0).all():
        return values
    return np.where(rows.exposure == 0, np.nan if rows.family.positive else certain, values)


def _confidence(
    rows: Fitted, kind: str, at: float, estimate: np.ndarray, critical: np.ndarray
) -> list[np.ndarray]:
    """The delta method on the log scale, or the logit scale for a probability."""
    if kind in ("zero", "probability"):
        log_p, *slopes = kernels.scores(rows.family, rows.predictors, np.array(at))
        relative = std_error_of(rows.spread(slopes), rows.flat)
        rest = -np.expm1(log_p)
        widths = [np.exp(sign * critical * relative / rest) for sign in (1, -1)]
        ends = [estimate / (estimate + rest * width) for width in widths]
        return [estimate * relative, *ends]
    moment = kernels.variance if kind == "variance" else kernels.mean
    value, *slopes = kernels.derivatives(rows.family, moment, rows.predictors)
    relative = std_error_of(rows.spread(slopes[: len(rows.predictors)]), rows.flat) / value
    width = np.exp(critical * relative)
    return [estimate * relative, estimate / width, estimate * width]


def _prediction(rows: Fitted, level: float) -> list[np.ndarray]:
    """Quantiles of a new count, averaged over the normal error of the fitted mean."""
    slopes = kernels.derivatives(rows.family, kernels.mean, rows.predictors)
    spread = rows.spread(slopes[1 : 1 + len(rows.predictors)])
    std_error = std_error_of(spread, rows.flat)
    direction = np.where(rows.flat[:, None], 0, spread) / std_error[..., None]
    direction = np.where(std_error[..., None] == 0, 0, direction)
    mixed = [
        predictor[..., None] + (moves * direction).sum(axis=2, keepdims=True) * _ERRORS
        for predictor, moves in zip(rows.predictors, rows.whitened(), strict=True)
    ]
    shares = np.exp(-(_ERRORS**2) / 2)
    tails = (0.5 - level / 2, 0.5 + level / 2)
    ends = [_quantile(rows.family, mixed, shares / shares.sum(), q) for q in tails]
    return [np.sqrt(rows.evaluate(kernels.variance) + std_error**2), *ends]


def _quantile(
    family: Family, predictors: list[np.ndarray], shares: np.ndarray, q: float
) -> np.ndarray:
    """(B, R) quantiles of mixtures, whose components lie along the predictors' last axis."""
    stacked = np.array(np.broadcast_arrays(*predictors))
    flat = stacked.reshape(len(stacked), -1, len(shares))
    below = np.full(flat.shape[1], -1.0)
    above = np.where(np.isnan(flat).any(axis=(0, 2)), np.nan, np.inf)
    while True:
        probe = np.where(above == np.inf, 4 * below + 7, np.floor(below / 2 + above / 2))
        active = np.flatnonzero((below < probe) & (probe < above))
        if not len(active):
            return above.reshape(stacked.shape[1:-1])
        probe = probe[active]
        log_beyond = kernels.evaluate(
            family, kernels.log_at_least, list(flat[:, active]), probe[:, None] + 1
        )
        if q < 0.5:
            gap = -np.expm1(log_beyond) @ shares - q * (1 - _SLACK)
        else:
            gap = (1 - q) * (1 + _SLACK) - np.exp(log_beyond) @ shares
        above[active] = np.where(gap >= 0, probe, above[active] + 0 * gap)
        below[active] = np.where(gap < 0, probe, below[active])
