"""Predictions, their intervals and simulated counts, for the fitted rows or for new ones."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jaxcount.families import Family
from jaxcount.inference import kernels
from jaxcount.inference.fitted import Fitted, by_row, row_table, std_error_of
from jaxcount.inference.model import Model, check_whole
from jaxcount.inference.sampling import generator, sample
from jaxcount.inference.small_sample import reach

KINDS = ("mean", "rate", "variance", "zero", "probability", "quantile")

_MEANS = ("mean", "rate")
_MOST_DRAWS = 2**28
_SLACK = 1e-12  # keeps the quantile of P(Y <= n) at n, however the two were rounded

# Points and weights for a standard normal error: Gauss's three if it is slight, else a fine grid.
_COARSE = np.array([-(3**0.5), 0, 3**0.5]), np.array([1.0, 4.0, 1.0])
_FINE = np.linspace(-4, 4, 33), np.exp(-(np.linspace(-4, 4, 33) ** 2) / 2)
_SLIGHT = 0.3


def predict(
    model: Model,
    new_data: Any = None,
    kind: str = "mean",
    k: int | None = None,
    q: float | None = None,
    **given: Any,
) -> np.ndarray:
    at = _check_kind(model, kind, k, q)

    def work(rows: Fitted) -> list[np.ndarray]:
        return [_estimate(model, rows, kind, at)]

    return by_row(model, work, new_data, mean_only=kind in _MEANS, **given)[0]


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

    mean_only = kind in _MEANS and interval == "confidence"
    values = by_row(model, work, new_data, len(model.labels), mean_only, **given)
    return row_table(model, ("estimate", "std_error", "conf_low", "conf_high"), values)


def simulate(
    model: Model, n: int = 1, seed: int = 0, new_data: Any = None, **given: Any
) -> np.ndarray:
    """`n` sets of counts on the first axis, each laid out as `predict` lays out its result."""
    model.require_distribution("Simulation")
    check_whole("n", n, 1, _MOST_DRAWS // max(int(model.problem.sizes.sum()), 1))

    def work(rows: Fitted) -> Any:
        random = generator(seed, rows.datasets)
        size, n_rows = rows.counts.shape
        members = np.tile(np.arange(size), int(n))
        counts = sample(rows.family, rows.predictors, members, n_rows, random)
        return _unexposed(rows, counts.reshape(-1, size, n_rows), 0)

    return by_row(model, work, new_data, int(n), **given)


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
        alone = np.array(np.broadcast_arrays(*rows.predictors))[..., None]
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
    moves = np.array([(own * direction).sum(axis=2) for own in rows.whitened()])
    centres = np.array([np.broadcast_to(at, std_error.shape) for at in rows.predictors])
    variance = rows.evaluate(kernels.variance)
    slight = (std_error < _SLIGHT * np.sqrt(variance)) & (np.abs(moves).max(axis=0) < _SLIGHT)
    ends = np.empty((2, *std_error.shape))
    for chosen, (errors, shares) in ((slight, _COARSE), (~slight, _FINE)):
        mixed = centres[:, chosen, None] + moves[:, chosen, None] * errors
        for end, q in zip(ends, (0.5 - level / 2, 0.5 + level / 2), strict=True):
            end[chosen] = _quantile(rows.family, mixed, shares / shares.sum(), q)
    return [np.sqrt(variance + std_error**2), *ends]


def _quantile(family: Family, predictors: np.ndarray, shares: np.ndarray, q: float) -> np.ndarray:
    """Quantiles of mixtures, from predictors of shape (parts, ..., components)."""
    flat = predictors.reshape(len(predictors), predictors[0, ..., 0].size, len(shares))
    below = np.full(flat.shape[1], -1.0)
    above = np.where(np.isnan(flat).any(axis=(0, 2)), np.nan, np.inf)
    probe, stride = _rough_quantile(family, list(flat[..., len(shares) // 2]), q)
    while True:
        active = np.flatnonzero((below < probe) & (probe < above))
        if not len(active):
            return above.reshape(predictors.shape[1:-1])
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
        # Ever longer strides away from the guess until the quantile is bracketed, then halving.
        inside = np.where(below < 0, np.maximum(above - stride, 0), np.floor(below / 2 + above / 2))
        probe, stride = np.where(above == np.inf, below + stride, inside), 3 * stride


def _rough_quantile(
    family: Family, predictors: kernels.Predictors, q: float
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson and Hilferty's, for the gamma with the same moments, and about how far off it is."""
    mean, variance = (
        kernels.evaluate(family, moment, predictors) for moment in (kernels.mean, kernels.variance)
    )
    ninth = variance / (3 * mean) ** 2
    guess = np.round(mean * np.maximum(1 - ninth + special.ndtri(q) * np.sqrt(ninth), 0) ** 3)
    stride = np.floor(1 + 0.03 * np.sqrt(variance) + 1e-12 * guess)
    known = np.isfinite(guess + stride)
    return np.where(known, guess, 0), np.where(known, stride, 1)
