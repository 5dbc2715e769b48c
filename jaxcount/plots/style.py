"""What the plots share: axes, colours and checks."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxcount.extras import require
from jaxcount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DATA, MODEL = COLOURS[:2]
BARS, GUIDE = "#c9d3dc", "#555555"
SIZE = (6.0, 4.0)
_LONGEST_LABEL = 48


def axes(ax: Axes | None, x: str, y: str) -> Axes:
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot", "Plotting")
        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(name: object) -> str:
    """A user's name as a label: on one line, of bounded length, and never read as mathematics."""
    text = ", ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[:20]}…{text[21 - _LONGEST_LABEL :]}"
    return text.replace("$", r"\$")


def scatter(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """Points that get smaller and fainter as they get more."""
    crowd = np.clip(np.log10(max(len(x), 1)) - 1.5, 0, 3)
    look = {"color": DATA, "markersize": 5 - 1.2 * crowd, "alpha": 0.8 - 0.2 * crowd}
    look |= {"marker": "o", "markeredgewidth": 0, "rasterized": len(x) > 2000}
    ax.plot(x, y, linestyle="none", **look | style)


def log_scale(ax: Axes, axis: str) -> None:
    """With plain numbers at the ticks, which stay apart however short the range."""
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set(**{f"{axis}scale": "log"})
    low, high = getattr(ax, f"get_{axis}lim")()
    ticks = getattr(ax, f"{axis}axis")
    if high < 1000 * low:
        ticks.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ticks.set_major_formatter("{x:g}")
    ticks.set_minor_formatter(NullFormatter())


def check_single(fit: Any, plot: str) -> None:
    if not isinstance(fit, Fit):
        raise ValueError(
            f"{plot} draws one fit, not a {type(fit).__name__}. Choose one, as in fits[name] or "
            "comparison['nb2']."
        )
    if not fit.model.usable[0]:
        raise ValueError(f"There is nothing to draw for a fit that is {fit.status}. {fit.message}")
