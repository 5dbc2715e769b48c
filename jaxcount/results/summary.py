"""Summaries: paragraphs and tables, printed as text or as HTML."""

import html
import textwrap
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from jaxcount.core.status import STATUS_NAMES
from jaxcount.inference.coefficients import coefficient_table, parameter_table
from jaxcount.inference.model import Model
from jaxcount.inference.small_sample import is_widened
from jaxcount.results.messages import MEANINGS, explain

Block: TypeAlias = str | pd.DataFrame

MOST_DATASETS = 10
_MOST_TERMS = 30  # in a batch's summary
_WIDTH = 100
_COVARIANCES = {
    "observed": "observed information",
    "expected": "expected information",
    "hc0": "sandwich (HC0)",
    "cluster": "cluster sandwich",
}


class Text(str):
    """A string that a prompt shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def as_text(blocks: Sequence[Block]) -> str:
    def wrapped(paragraph: str) -> str:
        lines = paragraph.split("\n")
        return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines)

    return Text("\n\n".join(wrapped(x) if isinstance(x, str) else _aligned(x) for x in blocks))


def as_html(blocks: Sequence[Block]) -> str:
    return "\n".join(
        f"<p>{html.escape(block).replace(chr(10), '<br>')}</p>"
        if isinstance(block, str)
        else _formatted(block).to_html(index=False, border=0, escape=True)
        for block in blocks
    )


def _aligned(table: pd.DataFrame) -> str:
    columns = []
    for name, column in _formatted(table).items():
        cells = [str(name), *column]
        pad = str.rjust if pd.api.types.is_numeric_dtype(table[name]) else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _formatted(table: pd.DataFrame) -> pd.DataFrame:
    def cell(name: str, value: object) -> str:
        if not isinstance(value, float) or name == "dataset":
            return str(value)
        if name.removeprefix("delta_") in ("loglik", "aic", "bic"):
            return f"{value:.2f}"
        if name.endswith("weight"):
            return f"{value:.3f}"
        return f"{value:.3g}" if name == "p_value" else _number(value)

    return pd.DataFrame({name: [cell(name, x) for x in table[name].tolist()] for name in table})


def _number(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:#.5g}"


def headline(model: Model) -> str:
    name = f"{model.family.name}, {formula(model)}"
    if model.problem.many:
        return f"{name}, {len(model):,} datasets ({_tally(model)})"
    return f"{name}, {model.status[0]}, {_number(float(model.estimates.nobs[0]))} observations"


def formula(model: Model) -> str:
    return f"{model.problem.response} {_right_side(model, 'count')}"


def _right_side(model: Model, part: str) -> str:
    return model.problem.formulas[part] or f"~ a design of {len(model.problem.terms[part])} columns"


def _tally(model: Model) -> str:
    counts = np.bincount(model.estimates.status, minlength=len(STATUS_NAMES))
    return ", ".join(f"{n:,} {name}" for name, n in zip(STATUS_NAMES, counts, strict=True) if n)


def data_lines(model: Model, parts: Sequence[str]) -> list[str]:
    """The other parts' formulas, what else the fit was given, and what it left out."""
    problem = model.problem
    lines = [
        f"{part.capitalize()} part: {_right_side(model, part)}"
        for part in parts
        if part != "count" and problem.formulas[part] != "~ 1"
    ]
    lines += [
        f"{role.capitalize()}: {problem.sources.get(role, 'an array')}"
        for role in ("exposure", "offset", "weights", "censored", "cluster")
        if role in problem.cells
    ]
    if problem.n_dropped:
        whole = " of the whole table" if problem.grouped and not problem.many else ""
        lines.append(
            f"Dropped: {problem.n_dropped:,} of the {problem.n_rows:,} rows{whole}, "
            "for a missing value"
        )
    if any(cells.gaps for cells in problem.cells.values()):
        lines.append("Dropped: any missing cells, each from its own dataset only")
    return lines


def describe(model: Model) -> list[Block]:
    lines = [f"{model.family.name}: {formula(model)}", *data_lines(model, model.family.parts)]
    if model.regularisation:
        lines.append(f"Penalties and limits: {', '.join(model.regularisation)}")
    if np.isfinite(model.estimates.root).any():
        lines.append(f"Standard errors: {_COVARIANCES[model.cov]}")
        if is_widened(model) and not model.problem.many:
            lines.append("Intervals: 95%, widened for the sample's size; the p-values are not")
    return ["\n".join(lines), *(_batch(model) if model.problem.many else _single(model))]


def _single(model: Model) -> list[Block]:
    size = f"{_number(float(model.estimates.nobs[0]))} observations, {model.n_params[0]} parameters"
    if model.scale is None:
        fit = (
            f"log-likelihood {model.loglik[0]:.2f}, AIC {model.aic[0]:.2f}, BIC {model.bic[0]:.2f}"
        )
    else:
        fit = f"variance = {model.scale[0]:.5g} x mean"
    natural = parameter_table(model)
    natural = natural[natural["parameter"].isin([each.name for each in model.family.parameters])]
    return [
        f"Status: {model.status[0]}. {explain(model)}\n{size}; {fit}",
        coefficient_table(model),
        *([natural] if len(natural) else []),
    ]


def _batch(model: Model) -> list[Block]:
    troubles = [STATUS_NAMES[code] for code in np.unique(model.estimates.status) if code]
    lines = [f"{len(model):,} datasets: {_tally(model)}"]
    lines += [f"{name}: {MEANINGS[name]}" for name in troubles]
    if aliased := model.estimates.aliased.any(axis=1).sum():
        lines.append(f"Aliased terms are left out in {aliased:,}.")
    columns = {name: getattr(model, name) for name in ("status", "loglik", "aic", "bic")}
    stats = model.frame({}, {**columns, "nobs": model.estimates.nobs})
    finite = np.isfinite(model.estimate) & model.usable[:, None]
    values = pd.DataFrame(np.where(finite, model.estimate, np.nan)[:, :_MOST_TERMS])
    spread = pd.DataFrame(model.keys)[:_MOST_TERMS].assign(finite=values.count())
    for name, share in {"min": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "max": 1}.items():
        spread[name] = values.quantile(share)
    return [
        "\n".join(lines),
        stats[:MOST_DATASETS],
        *more(len(model) - MOST_DATASETS, "datasets", "stats()"),
        "Estimates over the datasets:",
        spread,
        *more(len(model.labels) - _MOST_TERMS, "terms", "table()"),
    ]


def more(number: int, what: str, method: str) -> list[str]:
    return [f"... and {number:,} more {what}; {method} has them all."] if number > 0 else []
