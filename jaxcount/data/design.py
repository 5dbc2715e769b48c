"""The columns of one part: planned from a formula before any is built, or given as an array."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxcount.data import contrasts
from jaxcount.data.cells import BLOCK_CELLS
from jaxcount.data.factor import Factor
from jaxcount.data.formula import Formula, term_label
from jaxcount.data.limits import check_design_size

Product = tuple[tuple[str, bool], ...]  # factors, each with whether it is of reduced rank
_OPTIONAL_INTERCEPTS = {("zero", "Intercept"), ("dispersion", "Intercept")}  # not in every family


class Design(NamedTuple):
    terms: tuple[str, ...]
    term_columns: dict[str, tuple[int, ...]]
    formula: Formula | None = None
    products: tuple[Product, ...] = ()
    array: np.ndarray | None = None  # (datasets or 1, rows, columns), where there is no formula


def array_design(array: np.ndarray, terms: tuple[str, ...]) -> Design:
    return Design(terms, {term: (i,) for i, term in enumerate(terms)}, array=array)


def plan_designs(
    parts: Mapping[str, Formula | Design], factors: Mapping[str, Factor], n_rows: int
) -> dict[str, Design]:
    """Lay out the formulas' columns with formulaic's names, once their number is known to fit."""
    formulas = {part: x for part, x in parts.items() if isinstance(x, Formula)}
    products = {part: _full_rank_products(formula, factors) for part, formula in formulas.items()}
    widths = {
        (part, term): sum(math.prod(_width(factors[x], reduced) for x, reduced in p) for p in group)
        for part in formulas
        for term, group in products[part].items()
    }
    widths |= {
        (part, "the array"): len(x.terms) for part, x in parts.items() if isinstance(x, Design)
    }
    for part in parts:
        if not any(width for (owner, _), width in widths.items() if owner == part):
            raise ValueError(f"The {part} part has no columns. Keep the intercept or add a term.")
    widest = max(widths, key=widths.__getitem__)
    cause = f"{widest[1]} in the {widest[0]} part makes {widths[widest]:,} columns"
    wide = {key: width for key, width in widths.items() if key not in _OPTIONAL_INTERCEPTS}
    check_design_size(n_rows, sum(wide.values()), cause, built=False)
    check_design_size(n_rows, sum(wide[key] for key in wide if key[0] in formulas), cause)
    return {
        part: x if isinstance(x, Design) else _name_columns(x, products[part], factors)
        for part, x in parts.items()
    }


def _full_rank_products(
    formula: Formula, factors: Mapping[str, Factor]
) -> dict[str, list[Product]]:
    """For each term, the products that span what the earlier terms do not."""
    spanned: set[frozenset[tuple[str, bool]]] = set()
    products = {}
    for term in formula.terms:
        choices = [
            [(x.label, True), None] if factors[x.label].spans_intercept else [(x.label, False)]
            for x in term
        ]
        check_design_size(0, math.prod(map(len, choices)), f"{term_label(term)} is too wide")
        pieces = [tuple(filter(None, choice)) for choice in itertools.product(*choices)]
        pieces = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        products[term_label(term)] = _merge(pieces)
    return products


def _merge(pieces: list[Product]) -> list[Product]:
    """Join P and P x (a reduced factor) into P x (the full factor), as often as possible."""
    merged: list[Product] = []
    for piece in sorted(pieces, key=len):
        for other in merged:
            extra = set(piece) - set(other)
            if len(piece) == len(other) + 1 and len(extra) == 1 and next(iter(extra))[1]:
                full = tuple((x[0], False) if x in extra else x for x in piece)
                merged = _merge([*(x for x in merged if x != other), full])
                break
        else:
            merged.append(piece)
    return merged


def _width(factor: Factor, reduced: bool) -> int:
    return (factor.values.shape[1] if factor.levels is None else len(factor.levels)) - reduced


def _name_columns(
    formula: Formula, products: Mapping[str, list[Product]], factors: Mapping[str, Factor]
) -> Design:
    def names(label: str, reduced: bool) -> list[str]:
        factor = factors[label]
        if factor.levels is not None:
            return contrasts.column_names(factor.contrasts, factor.levels, label, reduced)
        return (
            [f"{label}[{field}]" for field in factor.fields[reduced:]] if factor.fields else [label]
        )

    terms: list[str] = []
    term_columns = {}
    for term, group in products.items():
        start = len(terms)
        for product in group:  # the first factor varies fastest
            combinations = itertools.product(*(names(*x) for x in reversed(product)))
            terms += [":".join(reversed(x)) or "Intercept" for x in combinations]
        term_columns[term] = tuple(range(start, len(terms)))
    if len(set(terms)) < len(terms):
        twice = next(term for term in terms if terms.count(term) > 1)
        raise ValueError(f"Two columns of the model are both named {twice!r}. Rename one.")
    return Design(tuple(terms), term_columns, formula, tuple(itertools.chain(*products.values())))


def build_design(
    design: Design,
    factors: Mapping[str, Factor],
    values: Mapping[str, np.ndarray],
    present: Mapping[str, np.ndarray],
) -> np.ndarray:
    """The matrix (B, R, p) from each factor's numbers (B, R, k) or codes (B, R).

    `present` holds the levels that each dataset has, for the factors where some lack any.
    """
    used = dict.fromkeys(x for product in design.products for x in product)
    if not used:
        return np.ones((1, 1, 1))
    coders = {
        (label, reduced): contrasts.coder(f.contrasts, f.levels, label, reduced, present.get(label))
        for label, reduced in used
        if (f := factors[label]).levels is not None
    }
    n_datasets = max(max(len(values[x]), len(present.get(x, ()))) for x, _ in used)
    n_rows = values[next(iter(used))[0]].shape[1]
    matrix = np.empty((n_datasets, n_rows, len(design.terms)))
    step = max(BLOCK_CELLS // (n_datasets * len(design.terms)), 256)
    for first in range(0, n_rows, step):
        rows = slice(first, first + step)
        columns = {
            (label, reduced): coders[label, reduced](values[label][:, rows])
            if (label, reduced) in coders
            else values[label][:, rows, int(reduced) :]
            for label, reduced in used
        }
        start = 0
        for product in design.products:
            block = columns[product[0]] if product else np.ones((1, 1, 1))
            for key in product[1:]:
                block = columns[key][..., :, None] * block[..., None, :]
                block = block.reshape(*block.shape[:2], block.shape[2] * block.shape[3])
            matrix[:, rows, start : start + block.shape[2]] = block
            start += block.shape[2]
    for label, _ in coders:
        if (unknown := values[label] < 0).any():
            matrix[np.broadcast_to(unknown, matrix.shape[:2])] = np.nan
    return matrix
