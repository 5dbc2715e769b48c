"""The data columns behind the terms, and designs with one of them changed."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxcount.data.columns import Column, read_column
from jaxcount.data.contrasts import reference_level
from jaxcount.data.factor import apply_factor
from jaxcount.data.model import Chunk, Model, Target
from jaxcount.data.new_rows import like_training
from jaxcount.data.table import RowNames, suggest

if TYPE_CHECKING:
    from jaxcount.data.problem import Problem


class Variable(NamedTuple):
    name: str
    levels: tuple[Any, ...] | None  # reference first; None if it is numeric
    parts: tuple[str, ...]  # those with a term that uses it; none if only an offset does


def describe_variables(model: Model) -> dict[str, Variable]:
    parts: dict[str, list[str]] = {}
    for part, design in model.designs.items():
        if design.formula:
            in_terms = {name for term in design.formula.terms for x in term for name in x.columns}
            for name in design.formula.columns:
                parts.setdefault(name, []).extend([part] if name in in_terms else [])
    return {name: Variable(name, _levels(model, name), tuple(parts[name])) for name in parts}


def _levels(model: Model, name: str) -> tuple[Any, ...] | None:
    column = model.columns[name]
    coded = [
        factor
        for factor in model.factors.values()
        if factor.levels is not None
        and factor.expression.columns == (name,)
        and (factor.expression.code or "C(_0)").startswith(("C(_0)", "C(_0,"))
    ]
    if not coded and column.levels is None and column.kind != "boolean":
        return None
    levels = column.as_factor()[1].tolist()
    if coded and (known := coded[0].levels) is not None:
        order = known.tolist()
        order.insert(0, order.pop(reference_level(coded[0].contrasts, known, name)))
        held = set(levels)
        levels = [level for level in order if level in held]
    return tuple(levels)


def change_variable(problem: "Problem", chunk: Chunk, name: str, value: Any, shift: Any) -> Target:
    """The chunk's training rows with one column set to a value or shifted."""
    model = problem.model
    if name not in problem.variables:
        raise ValueError(f"The model has no variable {name!r}. {suggest(name, problem.variables)}")
    if (value is None) == (shift is None):
        raise ValueError("Give either value= or shift=.")
    if shift is not None and problem.variables[name].levels is not None:
        raise ValueError(f"{name!r} is a factor, so it cannot be shifted. Give a level as value=.")
    change = value if shift is None else shift
    each = np.ndim(change) > 0
    if each and len(change) != len(chunk.datasets):
        raise ValueError("Give one value or shift for all datasets, or one for each.")

    # Lay the chunk's rows end to end, so that the work is in proportion to the chunk.
    index = chunk.rows
    if index is None and each:
        index = np.tile(np.arange(problem.n_held), (len(chunk.datasets), 1))
    rows = None if index is None else index.ravel()
    n_rows = problem.n_held if rows is None else len(rows)
    columns = {key: column.take(rows) for key, column in model.columns.items()}
    given = read_column(change if each else [change], name)
    given = like_training(given, model.columns[name], name, RowNames())
    given = given.take(np.repeat(np.arange(len(given.values)), n_rows // len(given.values)))
    shifted = None if shift is None else columns[name].values + given.values.astype(np.float64)
    columns[name] = given if shifted is None else Column("float", shifted)

    values = {}
    for label, factor in model.factors.items():
        if name not in factor.expression.columns:
            values[label] = factor.values if rows is None else factor.values[rows]
        elif factor.expression.rowwise or chunk.real is None:
            values[label] = apply_factor(factor, columns, n_rows, RowNames())
    arrays = {part: x.array for part, x in model.designs.items() if x.array is not None}
    if index is None:
        return Target(columns, values, arrays, None)
    for part, array in arrays.items():
        whole = array[0][rows] if len(array) == 1 else array[chunk.datasets]
        arrays[part] = np.asarray(whole, np.float64).reshape(1, n_rows, -1)
    return Target(columns, values, arrays, np.arange(n_rows).reshape(index.shape))
