"""Plots of fits, and a report that holds them. They need the `plot` extra.

Each plot draws on the `ax` that it is given, or else on a new figure, and returns the axes.
"""

from jaxcount.plots.distribution import frequencies, mean_variance, rootogram
from jaxcount.plots.estimates import effect, forest
from jaxcount.plots.page import report
from jaxcount.plots.residual import qq, residuals

__all__ = [
    "effect",
    "forest",
    "frequencies",
    "mean_variance",
    "qq",
    "report",
    "residuals",
    "rootogram",
]
