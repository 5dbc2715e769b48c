"""Coefficients and effects, with their intervals."""

import numpy as np
import pandas as pd

from jaxcount.data.table import suggest
from jaxcount.plots.style import BARS, DATA, GUIDE, MODEL, Axes, axes, check_single, literal
from jaxcount.results import Fit, Fits

_MOST_LABELS = 40


def forest(
    fit: Fit | Fits,
    term: str | None = None,
    *,
    part: str = "count",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A fit's coefficients in one part, or one term in each dataset of a batch, in order of size.

    A batch's default term is the first after the intercept. An arrow is an infinite estimate.
    """
    if not isinstance(fit, Fits):
        check_single(fit, "forest")
    if part not in fit.model.family.parts:
        raise ValueError(f"There is no {part} part. {suggest(part, fit.model.family.parts)}")
    terms = fit.model.problem.terms[part]
    if term is not None and term not in terms:
        raise ValueError(f"The {part} part has no term {term!r}. {suggest(term, terms)}")
    slopes = [name for name in terms if name != "Intercept"] or list(terms)
    table = fit.table(level)
    shown = [term] if term else slopes[:1] if isinstance(fit, Fits) else slopes
    table = table[(table["part"] == part) & table["term"].isin(shown)]
    title, labels = "coefficient", table["term"]
    if isinstance(fit, Fits):
        table = table[fit.model.usable].sort_values("estimate", ascending=False)
        title, labels = literal(shown[0]), table["dataset"]
    ax = axes(ax, f"{title} in the {part} part, with {level:.0%} interval", "")
    _intervals(ax, table)
    if len(table) <= _MOST_LABELS:
        ax.set_yticks(range(len(table)), [literal(label) for label in labels])
        ax.tick_params(axis="y", length=0, labelsize="medium" if len(table) < 20 else "xx-small")
    else:
        ax.set(
            yticks=[], ylabel=f"{len(table):,} {'datasets' if isinstance(fit, Fits) else 'terms'}"
        )
    return ax


def _intervals(ax: Axes, table: pd.DataFrame) -> None:
    at, estimate = np.arange(len(table)), table["estimate"].to_numpy()
    few, many = len(table) <= _MOST_LABELS, len(table) > 2000
    ax.axvline(0, color=GUIDE, linewidth=0.8)
    ax.hlines(at, table["conf_low"], table["conf_high"], DATA if few else BARS, rasterized=many)
    ax.plot(estimate, at, "o", color=DATA, markersize=5 if few else 1.5, rasterized=many)
    across = ax.get_yaxis_transform()
    for limit, edge, arrow in ((-np.inf, 0.02, "<"), (np.inf, 0.98, ">")):
        rows = at[estimate == limit]
        ax.plot(np.full(len(rows), edge), rows, arrow, color=MODEL, transform=across)
    for row in at[np.isnan(estimate)] if few else ():
        ax.text(0.02, row, "not estimable", color=GUIDE, va="center", transform=across)
    ax.margins(x=0.08)
    ax.set_ylim(len(table) - 0.4, -0.6)


def effect(fit: Fit, variable: str, level: float = 0.95, *, ax: Axes | None = None) -> Axes:
    """The mean count as one variable changes, averaged over the others, with a confidence band."""
    check_single(fit, "effect")
    curve, problem = fit.effect_curve(variable, level=level), fit.model.problem
    ax = axes(ax, literal(variable), f"mean of {literal(problem.response)}")
    ends = curve["conf_low"], curve["conf_high"]
    if problem.variables[variable].levels is None:
        ax.fill_between(curve["value"], *ends, color=BARS, linewidth=0)
        ax.plot(curve["value"], curve["estimate"], color=DATA)
        seen = np.unique(problem.frame()[variable])
        seen = seen[:: -(-len(seen) // 500)]
        ax.plot(seen, 0 * seen + 0.015, "|", color=GUIDE, transform=ax.get_xaxis_transform())
    else:
        at, labels = range(len(curve)), [literal(value) for value in curve["value"]]
        ax.vlines(at, *ends, color=DATA)
        ax.plot(at, curve["estimate"], "o", color=DATA)
        step = -(-len(at) // _MOST_LABELS)
        crowded = len(labels) * max(map(len, labels)) > 50
        ax.set_xticks(at[::step], labels[::step], rotation=90 * crowded)
        ax.set_xlim(-0.5, len(at) - 0.5)
    ax.set_ylim(bottom=0)
    return ax
