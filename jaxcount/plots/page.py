"""One self-contained HTML page of a fit, a batch or a comparison."""

import base64
import html
import io
import os
import warnings
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

from jaxcount.atomic import replacing
from jaxcount.extras import require
from jaxcount.plots.distribution import frequencies, mean_variance, rootogram
from jaxcount.plots.estimates import effect, forest
from jaxcount.plots.residual import qq, residuals
from jaxcount.results import Fit, Fits, summary
from jaxcount.results.comparison import Comparison

Plot = tuple[Callable[..., Any], str]  # how to draw it on `ax`, and its caption

_MOST_EFFECTS, _MOST_ROWS = 6, 2000
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2730; background: #fff;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }}
h1 {{ font-size: 1.6rem; }}
h2 {{ font-size: 1.2rem; margin-top: 2.5rem; border-bottom: 2px solid #c9d3dc; }}
table {{ display: block; overflow-x: auto; border-collapse: collapse; margin: 1rem 0;
  font-size: 14px; font-variant-numeric: tabular-nums; }}
th, td {{ padding: 0.15rem 0.7rem; text-align: right; white-space: nowrap; }}
th {{ border-bottom: 1px solid #555; }}
tbody tr:nth-child(even) {{ background: #f2f5f7; }}
.plots {{ display: grid; gap: 1.5rem;
  grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); }}
figure {{ margin: 0; break-inside: avoid; }}
img {{ width: 100%; }}
figcaption {{ color: #555; font-size: 14px; }}
summary {{ cursor: pointer; }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""
_ROOTOGRAM = (
    "Each bar is an observed frequency, hung from the expected one. Under a good model the bars "
    "end near the line at zero."
)
_FREQUENCIES = "Observed frequencies, and those that each family expects."
_QQ = "Under a good model most points lie inside the envelope."
_RESIDUALS = "Under a good model the residuals centre on zero, with no trend."


def report(result: Fit | Fits | Comparison, path: str | os.PathLike[str]) -> None:
    """Write the comparison, estimates, statuses and plots as one page that needs no network."""
    require("matplotlib", "plot", "A report")
    if isinstance(result, Comparison):
        model, sections = result.models[0], _comparison(result)
    elif isinstance(result, Fit | Fits):
        model = result.model
        sections = _batch(result) if isinstance(result, Fits) else _fit(result, "Estimates")
    else:
        raise ValueError(f"A report is of a fit or a comparison, not a {type(result).__name__}.")
    page = _PAGE.format(title=html.escape(summary.formula(model)), body="\n".join(sections))
    with replacing(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _fit(fit: Fit, heading: str) -> list[str]:
    problem, family = fit.model.problem, fit.model.family
    plots: list[Plot] = []
    if not family.quasi:
        plots += [(partial(rootogram, fit), _ROOTOGRAM), (partial(qq, fit), _QQ)]
    if problem.variables or "exposure" in problem.cells:
        plots.append((partial(residuals, fit), _RESIDUALS))
    plots += [
        (partial(forest, fit, part=part), f"The coefficients of the {part} part.")
        for part in family.parts
        if problem.terms[part] != ("Intercept",)
    ]
    used = [name for name, x in problem.variables.items() if set(x.parts) & set(family.parts)]
    plots += [
        (partial(effect, fit, name), f"The effect of {name}, averaged over the other variables.")
        for name in used[:_MOST_EFFECTS]
    ]
    return [_heading(heading), fit._repr_html_(), _figures(plots if fit.model.usable[0] else [])]


def _comparison(comparison: Comparison) -> list[str]:
    sections = [comparison._repr_html_()]
    first, best = comparison[comparison.families[0]], comparison.best()
    if isinstance(first, Fits):
        sections.append(_details("The whole comparison", _long(comparison.table())))
        for name, family in list(best.items())[: summary.MOST_DATASETS]:  # type: ignore[union-attr]
            fit = comparison[family or first.family][name]  # type: ignore[index]
            plots: list[Plot] = [(partial(frequencies, comparison, dataset=name), _FREQUENCIES)]
            sections += _dataset(name, fit, plots, "best by AIC" if family else "")
        return [*sections, _rest(len(first))]
    if best:
        sections.append(_figures([(partial(frequencies, comparison), _FREQUENCIES)]))
        sections += _fit(comparison[best], f"Best by AIC: {best}")  # type: ignore[arg-type]
    others = [_details(x, comparison[x]._repr_html_()) for x in comparison if x != best]
    return [*sections, *([_heading("The other families"), *others] if others else [])]


def _batch(fits: Fits) -> list[str]:
    terms = fits.model.problem.terms["count"]
    plots: list[Plot] = [(partial(mean_variance, fits), "Each point is a dataset.")]
    plots += [
        (partial(forest, fits, term), f"{term} in each dataset. An arrow is an infinite estimate.")
        for term in ([x for x in terms if x != "Intercept"] or terms)[:_MOST_EFFECTS]
    ]
    sections = [_heading("All datasets"), fits._repr_html_(), _figures(plots)]
    sections.append(_details("Each dataset's status", _long(fits.stats())))
    sections.append(_details("Each dataset's estimates", _long(fits.table())))
    for name in fits.model.problem.names[: summary.MOST_DATASETS]:
        fit = fits[name]
        sections += _dataset(name, fit, [] if fit.model.family.quasi else [(partial(qq, fit), _QQ)])
    return [*sections, _rest(len(fits))]


def _dataset(name: Hashable, fit: Fit, plots: list[Plot], why: str = "") -> list[str]:
    plots = [] if fit.model.family.quasi else [*plots, (partial(rootogram, fit), _ROOTOGRAM)]
    heading = _heading(f"{name}: {fit.family} is {why}" if why else str(name))
    return [heading, fit._repr_html_(), _figures(plots if fit.model.usable[0] else [])]


def _rest(n_datasets: int) -> str:
    shown = f"The first {summary.MOST_DATASETS} of {n_datasets:,} datasets are shown in detail."
    return summary.as_html([shown] * (n_datasets > summary.MOST_DATASETS))


def _heading(text: str) -> str:
    return f"<h2>{html.escape(text)}</h2>"


def _details(title: str, content: str) -> str:
    return f"<details><summary>{html.escape(title)}</summary>{content}</details>"


def _long(table: Any) -> str:
    cut = [f"These are the first {_MOST_ROWS:,} of {len(table):,} rows."]
    return summary.as_html([table[:_MOST_ROWS], *cut * (len(table) > _MOST_ROWS)])


def _figures(plots: Iterable[Plot]) -> str:
    return f'<div class="plots">{"".join(_figure(*plot) for plot in plots)}</div>'


def _figure(draw: Callable[..., Any], caption: str) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, image, caption = (
        Figure((5.4, 3.6), layout="constrained"),
        io.BytesIO(),
        html.escape(caption),
    )
    try:
        draw(ax=figure.subplots())
    except ValueError as error:  # such as a variance of censored counts
        return summary.as_html([f"A plot is left out. {error}"])
    # Text is left to the browser, whose fonts have the letters of every script.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return (
        f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
    )
