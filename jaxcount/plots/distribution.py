"""The counts that were seen, against those that a model expects."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.inference import kernels
from jaxcount.inference.fitted import Fitted, by_dataset
from jaxcount.plots.style import (
    BARS,
    COLOURS,
    GUIDE,
    MODEL,
    Axes,
    axes,
    check_single,
    literal,
    log_scale,
    scatter,
)
from jaxcount.results import Fit, Fits
from jaxcount.results.comparison import Comparison

_MOST_BARS = 60
_TAIL = 0.01  # of the observations, which may share the last bar


def rootogram(fit: Fit, max_count: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Observed frequencies, hung from the expected ones on a square-root scale.

    A bar that ends below zero is a count that the model expects too seldom. The last bar holds
    `max_count` and all above it.
    """
    check_single(fit, "rootogram")
    counts, observed, (expected,) = _binned([fit], max_count)
    observed, expected = np.sqrt(observed), np.sqrt(expected)
    ax = _count_axes(ax, fit, counts, "square root of frequency")
    at = np.arange(len(counts))
    bars = ax.bar(at, observed, bottom=expected - observed, color=BARS, label="observed")
    for bar in bars:
        bar.sticky_edges.y.clear()  # or the lowest bar would touch the axis
    ax.plot(at, expected, "o-", color=MODEL, markersize=4, label=f"{literal(fit.family)} expects")
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    ax.legend(frameon=False)
    return ax


def frequencies(
    fits: Comparison | Fit | Sequence[Fit] | Mapping[str, Fit],
    max_count: int | None = None,
    *,
    dataset: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Observed frequencies as bars, and each model's expected ones as a line.

    A mapping's keys label the lines. A comparison of many datasets needs the name of one.
    """
    named = _named_fits(fits, dataset)
    counts, observed, expected = _binned([fit for _, fit in named], max_count)
    ax = _count_axes(ax, named[0][1], counts, "frequency")
    at = np.arange(len(counts))
    ax.bar(at, observed, color=BARS, label="observed")
    for (name, _), line, colour, marker in zip(named, expected, cycle(COLOURS), cycle("os^Dvx")):
        ax.plot(at, line, f"{marker}-", color=colour, ms=4, linewidth=1.2, label=literal(name))
    ax.legend(frameon=False)
    return ax


def _named_fits(fits: Any, dataset: Hashable | None) -> list[tuple[str, Fit]]:
    if isinstance(fits, Comparison):
        fits = [fits[name] for name in fits]
        if isinstance(fits[0], Fits):
            if dataset is None:
                raise ValueError("This comparison is of many datasets. Name one with dataset=.")
            fits = [each[dataset] for each in fits]
        fits = [x for x in fits if x.model.usable[0] and not x.model.family.quasi] or fits
    fits = [fits] if isinstance(fits, Fit | Fits) else fits
    named = list(fits.items()) if isinstance(fits, Mapping) else [(x.family, x) for x in fits]
    if not named:
        raise ValueError("Give at least one fit to draw.")
    for _, fit in named:
        check_single(fit, "frequencies")
        if not fit.model.problem.same_rows(named[0][1].model.problem):
            raise ValueError("These fits are of different counts. Draw each on its own axes.")
    return named


def _binned(
    fits: Sequence[Fit], max_count: int | None
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each bar's lowest count, the observed frequencies, and each fit's expected ones."""
    rows = fits[0].model.problem.observations([0])
    counts, weights = rows.counts[0], np.ones(1) if rows.weights is None else rows.weights[0]
    weights = np.broadcast_to(weights, counts.shape)
    tail = np.clip(1.5 / weights.sum(), _TAIL, 0.1)  # so that no lone outlier sets the scale
    low, top = np.quantile(counts, [0, 1 - tail], weights=weights, method="inverted_cdf")
    top = max(top, min(counts[weights > 0].max(), 10), 1) if max_count is None else max_count
    if top <= _MOST_BARS or (max_count is not None and top <= 10 * _MOST_BARS):
        tables = [fit.frequencies(int(top) if max_count is None else max_count) for fit in fits]
        first = tables[0]
        return (
            first["count"].to_numpy(),
            first["observed"].to_numpy(),
            [table["expected"].to_numpy() for table in tables],
        )
    n_bars = np.clip(np.sqrt(weights.sum()), 8, _MOST_BARS / 2)
    step = np.ceil(max(top - low, 1) / n_bars)
    edges = np.unique(np.r_[0, np.arange(low // step * step, top + 1, step)])
    observed = np.bincount(np.searchsorted(edges, counts, "right") - 1, weights, len(edges))

    def expected(rows: Fitted) -> np.ndarray:
        tails = [rows.total(np.exp(rows.evaluate(kernels.log_at_least, x))) for x in edges]
        return np.maximum(-np.diff(tails, axis=0, append=0), 0).T

    for fit in fits:
        fit.model.require_distribution("Expected frequencies")
        fit.model.require_uncensored("A plot of counts in ranges")
    return edges, observed, [by_dataset(fit.model, expected)[0] for fit in fits]


def _count_axes(ax: Axes | None, fit: Fit, counts: np.ndarray, y: str) -> Axes:
    ranges = ", in ranges that start here" * bool((np.diff(counts) > 1).any())
    ax = axes(ax, literal(fit.model.problem.response) + ranges, y)
    labels = [f"{count:,.0f}" for count in counts]
    labels[-1] += "+"
    step = -(-len(counts) * (len(labels[-1]) + 1) // 56)  # so that the labels fit side by side
    ticks = [*range(0, len(counts) - step, step), len(counts) - 1]
    ax.set_xticks(ticks, [labels[at] for at in ticks])
    return ax


def mean_variance(fits: Fits, *, ax: Axes | None = None) -> Axes:
    """Each dataset's variance against its mean, with the variance that its fit implies."""
    if not isinstance(fits, Fits):
        raise ValueError(
            f"mean_variance draws the result of fit_many, not a {type(fits).__name__}."
        )
    fits.model.require_uncensored("A variance")
    scale = fits.model.scale

    def moments(rows: Fitted) -> list[np.ndarray]:
        size = rows.total(1)
        mean, fitted = rows.total(rows.counts) / size, rows.evaluate(kernels.mean)
        within = rows.total(rows.evaluate(kernels.variance))
        between = rows.total((fitted - (rows.total(fitted) / size)[:, None]) ** 2)
        implied = within * (1 if scale is None else scale[rows.datasets]) + between
        return [mean, rows.total((rows.counts - mean[:, None]) ** 2) / size, implied / size]

    frame = pd.DataFrame(np.transpose(by_dataset(fits.model, moments)))
    mean, variance, implied = frame[(frame[0] > 0) & (frame[1] > 0)].to_numpy().T
    if not len(mean):
        raise ValueError("There is nothing to draw: the counts vary in no dataset.")
    ax = axes(ax, "mean of a dataset", "variance")
    scatter(ax, mean, variance, label="observed")
    label = f"{literal(fits.family)} implies"
    scatter(ax, mean, implied, color=MODEL, marker="+", markeredgewidth=1, label=label)
    ends = [mean.min() / 1.2, mean.max() * 1.2]
    ax.plot(ends, ends, "--", color=GUIDE, linewidth=1, label="variance = mean")
    log_scale(ax, "x")
    log_scale(ax, "y")
    for handle in ax.legend(frameon=False).legend_handles:
        handle.set(alpha=1, markersize=5)  # type: ignore[union-attr]
    return ax
