"""The keywords `ridge`, `lasso` and `bounds` as one value for each coefficient."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxcount.core.arguments import is_intercept
from jaxcount.core.penalty import Penalty
from jaxcount.data import Problem
from jaxcount.data.table import suggest
from jaxcount.families import Family
from jaxcount.observations import PARTS


class Columns:
    """Finds coefficients by a part, a term of the count part, or a (part, term) pair."""

    def __init__(self, family: Family, problem: Problem) -> None:
        self.labels = [(part, term) for part in family.parts for term in problem.terms[part]]
        self.parts = np.array([part for part, _ in self.labels])
        self.intercept = np.concatenate([_intercepts(problem, part) for part in family.parts])
        self.problem = problem

    def named(self, keyword: str, settings: Mapping[Any, Any]) -> Iterator[tuple[Any, Any, Any]]:
        """Each key, its coefficients' places and its value. Wider keys come first, and so yield.

        A part that the family lacks is passed over, as `compare` gives all families one penalty.
        """
        found = [(key, self._places(keyword, key), value) for key, value in settings.items()]
        found.sort(key=lambda entry: (entry[0] not in PARTS, -len(entry[1])))
        return (entry for entry in found if len(entry[1]))

    def _places(self, keyword: str, key: Any) -> np.ndarray:
        if key in PARTS:
            return np.flatnonzero(self.parts == key)
        part, term = key if isinstance(key, tuple) and len(key) == 2 else ("count", key)
        if part not in PARTS:
            raise ValueError(f"{keyword}= names the part {part!r}. {suggest(str(part), PARTS)}")
        single = {name: (index,) for index, name in enumerate(self.problem.terms[part])}
        terms = {**self.problem.term_columns[part], **single}
        if term not in terms:
            raise ValueError(
                f"{keyword}= names {term!r}, which is not a term of the {part} part. "
                f"{suggest(str(term), terms)}"
            )
        own = np.flatnonzero(self.parts == part)
        return own[list(terms[term])] if len(own) else own


def _intercepts(problem: Problem, part: str) -> np.ndarray:
    design = problem.model.designs[part]
    if design.array is None:
        return np.array(design.terms) == "Intercept"
    return is_intercept(np.asarray(design.array))


def read_penalty(columns: Columns, ridge: Any, lasso: Any, bounds: Any) -> Penalty:
    strengths = _strengths(columns, "ridge", ridge), _strengths(columns, "lasso", lasso)
    return Penalty(*strengths, *_bounds(columns, bounds), columns.intercept)


def _strengths(columns: Columns, keyword: str, given: Any) -> np.ndarray:
    strengths = np.zeros(len(columns.labels))
    if given is None:
        return strengths
    if hasattr(given, "to_dict"):  # a Series names its terms
        given = given.to_dict()
    if not isinstance(given, Mapping):
        given = dict.fromkeys(["count"] if np.ndim(given) else PARTS, given)
    for key, places, value in columns.named(keyword, given):
        value = np.asarray(value)
        numbers = value.dtype.kind in "iuf" and value.shape in ((), places.shape)
        if not (numbers and np.all((value >= 0) & (value < np.inf))):
            raise ValueError(
                f"{keyword}= is {value.tolist()!r} for {key!r}. Give one finite number from 0 up, "
                f"or one for each of its {len(places)} column(s)."
            )
        spared = columns.intercept[places] & (key in PARTS and value.ndim == 0)
        strengths[places] = np.where(spared, 0, value)
    return strengths


def _bounds(columns: Columns, given: Any) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = np.full(len(columns.labels), -np.inf), np.full(len(columns.labels), np.inf)
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(
            f"bounds={given!r} must be a dict, such as {{'dose': (0, None)}} for one term or "
            "{'count': (0, None)} for all the count part's slopes."
        )
    for key, places, pair in columns.named("bounds", given or {}):
        try:
            low, high = pair
            low, high = (
                -np.inf if low is None else float(low),
                np.inf if high is None else float(high),
            )
        except (TypeError, ValueError):
            low = high = np.nan
        if not (low <= high and low < np.inf and high > -np.inf):
            raise ValueError(
                f"bounds= is {pair!r} for {key!r}. Give (lower, upper) in that order, with None "
                "for an open end."
            )
        places = places[~columns.intercept[places]] if key in PARTS else places
        lower[places], upper[places] = low, high
    return lower, upper


def describe(columns: Columns, penalty: Penalty) -> dict[str, dict[str, dict[str, Any]]]:
    """keyword -> part -> term -> value, as JSON values, for the coefficients that have one."""
    pairs = np.stack([penalty.lower, penalty.upper], axis=1).tolist()
    ends = [[None if np.isinf(end) else end for end in pair] for pair in pairs]
    settings = {
        "ridge": (penalty.ridge > 0, penalty.ridge.tolist()),
        "lasso": (penalty.lasso > 0, penalty.lasso.tolist()),
        "bounds": (penalty.bounded, ends),
    }
    described: dict[str, dict[str, dict[str, Any]]] = {}
    for keyword, (used, values) in settings.items():
        for index in np.flatnonzero(used):
            part, term = columns.labels[index]
            described.setdefault(keyword, {}).setdefault(part, {})[term] = values[index]
    return described
