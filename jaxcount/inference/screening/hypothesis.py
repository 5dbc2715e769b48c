"""What is tested: some terms, contrasts of the coefficients, or what a reduced formula lacks."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxcount.inference.hypotheses import _read_contrasts, find_all
from jaxcount.inference.model import Model
from jaxcount.inference.screening.restricted import Restricted


class Hypothesis(NamedTuple):
    parts: frozenset[str]  # those that it constrains
    multiples: np.ndarray | None  # (K, P) combinations that are 0, if it can be put that way
    null: Restricted | None  # None if it ties one part to another, which no design can


def read_hypothesis(model: Model, term: Any, contrast: Any, reduced: Any) -> Hypothesis:
    if sum(given is not None for given in (term, contrast, reduced)) != 1:
        raise ValueError(
            "Give one of term, contrast= and reduced=, as in test('group'), "
            "test(contrast='group[T.b] - group[T.c]') or test(reduced='~ batch')."
        )
    if reduced is not None:
        return _of_formulas(model, reduced)
    if term is not None:
        if isinstance(term, Mapping) or not isinstance(term, str | tuple | list):
            raise ValueError(f"{term!r} is not the name of a term. Pass a contrast as contrast=.")
        return _of_multiples(model, np.eye(len(model.labels))[find_all(model, term)])
    if isinstance(contrast, str):
        contrast = _parse(model, contrast)
    return _of_multiples(model, _read_contrasts(model, contrast)[1])


def _parse(model: Model, text: str) -> np.ndarray:
    """Multiples from sums such as "(a + b) / 2 - c", with commas between several."""
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    terms = model.keys["term"]
    names = "|".join(map(re.escape, sorted(set(terms), key=len, reverse=True)))
    plain = re.sub(rf"(?<![\w.])(?:{names})(?![\w.])", lambda x: f"_{terms.index(x[0])}_", text)
    advice = f"Write a sum of multiples of: {', '.join(dict.fromkeys(terms))}."
    try:
        found = LinearConstraints.from_spec(plain, [f"_{i}_" for i in range(len(terms))])
    except (FormulaicError, KeyError, RuntimeError, ValueError, ZeroDivisionError) as error:
        raise ValueError(f"Cannot read the contrast {text!r}. {advice}") from error
    if np.any(found.constraint_values):
        raise ValueError(f"A contrast is tested against 0, and {text!r} has a constant. {advice}")
    return np.asarray(found.constraint_matrix, float)


def _of_multiples(model: Model, multiples: np.ndarray) -> Hypothesis:
    owners, bases, constraints = np.array(model.keys["part"]), {}, 0
    for part in model.family.parts:
        if (own := multiples[:, owners == part]).any():
            bases[part] = _null_space(own)
            constraints += own.shape[1] - bases[part].shape[1]
    apart = constraints == len(owners) - _null_space(multiples).shape[1]
    null = Restricted(model.problem, bases=bases) if apart else None
    return Hypothesis(frozenset(bases), multiples, null)


def _null_space(multiples: np.ndarray) -> np.ndarray:
    """(p, fewer) coefficients that meet the constraints. Columns not involved stay as they are."""
    involved = multiples.any(axis=0)
    rows = multiples[multiples.any(axis=1)][:, involved]
    _, lengths, axes = np.linalg.svd(rows / np.abs(rows).max(axis=1, keepdims=True))
    identity = np.eye(multiples.shape[1])
    mixed = identity[:, involved] @ axes[np.count_nonzero(lengths > 1e-10) :].T
    return np.hstack([identity[:, ~involved], mixed])


def _of_formulas(model: Model, reduced: Any) -> Hypothesis:
    formulas = {"count": reduced} if isinstance(reduced, str) else reduced
    if not (
        isinstance(formulas, Mapping)
        and formulas
        and all(part in model.family.parts and isinstance(x, str) for part, x in formulas.items())
    ):
        raise ValueError(
            "reduced= takes a formula such as '~ batch', or a dict of formulas for some of the "
            f"parts {', '.join(model.family.parts)}."
        )
    smaller = model.problem.with_formulas(**formulas)
    kept = {(part, term) for part in model.family.parts for term in smaller.terms[part]}
    dropped = [label not in kept for label in model.labels]
    is_subset = kept < set(model.labels)
    return Hypothesis(
        frozenset(part for part in formulas if smaller.terms[part] != model.problem.terms[part]),
        np.eye(len(dropped))[dropped] if is_subset else None,
        Restricted(smaller),
    )
