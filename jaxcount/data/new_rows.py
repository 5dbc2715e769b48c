"""Rows to predict for. None is ever dropped, so that output lines up with input."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxcount.data import checks, groups
from jaxcount.data.arguments import Arguments, describe
from jaxcount.data.cells import Cells, is_anndata, read_matrix
from jaxcount.data.columns import Column
from jaxcount.data.factor import apply_factor, check_finite
from jaxcount.data.model import Chunk, Target
from jaxcount.data.table import RowNames, Table, as_numbers, is_frame
from jaxcount.observations import PARTS, Observations

if TYPE_CHECKING:
    from jaxcount.data.problem import Problem


class NewRows(NamedTuple):
    n_rows: int
    parts: tuple[str, ...]
    target: Target
    cells: Mapping[str, Cells]
    runs: tuple[np.ndarray, np.ndarray, np.ndarray] | None  # rows by dataset, starts and sizes


def read(
    problem: "Problem", new_data: Any, keywords: Mapping[str, Any], parts: tuple[str, ...]
) -> NewRows:
    model = problem.model
    table, matrices = _split(problem, new_data.obs if is_anndata(new_data) else new_data, parts)
    n_rows = table.n_rows or _count_rows(next(iter(matrices.values()), new_data))
    if not n_rows:
        raise ValueError("new_data has no rows. Give a frame with one row for each prediction.")
    routed = bool(problem.by) and any(name in table for name in problem.by)
    arguments = Arguments(table, n_rows, None if routed else problem.names)
    arrays = {part: _read_design(problem, part, x, arguments) for part, x in matrices.items()}

    factors = [model.factors[label] for label in model.labels(parts)]
    read_columns = {name: table[name] for x in factors for name in x.expression.columns}
    row_name = RowNames(table.labels)
    columns = {
        name: like_training(column, model.columns[name], name, row_name)
        for name, column in read_columns.items()
    }
    values = {}
    for factor in factors:
        expression = factor.expression
        if expression.rowwise or not problem.grouped:
            values[expression.label] = apply_factor(factor, columns, n_rows, row_name)
            check_finite(expression, values[expression.label], columns, row_name)

    cells = {}
    for role, given in keywords.items():
        if given is None and role in problem.cells and "count" in parts:
            given = _required(problem, role, table)
        if given is not None:
            array = arguments.values(role, given)
            names = problem.names if array.shape[0] > 1 else None
            place = checks.Place(describe(role, given), row_name, names)
            cells[role] = checks.check_values(role, Cells(array), place)
    runs = None
    if routed:
        member = groups.match_groups([table[name] for name in problem.by], problem.names, row_name)
        order, sizes = groups.sort_by_group(member, len(problem))
        runs = np.append(order, 0), groups.starts_of(sizes), sizes  # padding needs a row to copy
    target = Target(columns, values, arrays, None, None, row_name, problem.names)
    return NewRows(n_rows, parts, target, cells, runs)


def _count_rows(given: Any) -> int:
    if is_frame(given):
        return Table(given, "new data").n_rows or 0
    shape = read_matrix(given, "new_data").values.shape
    return shape[len(shape) == 3] if shape else 0


def _split(
    problem: "Problem", new_data: Any, parts: tuple[str, ...]
) -> tuple[Table, dict[str, Any]]:
    """The frame for the formulas, and a matrix for each part that was fitted with one."""
    needed = [part for part in parts if problem.model.designs[part].formula is None]
    if not needed:
        unused = not is_frame(new_data) and not problem.model.labels(parts) and np.ndim(new_data)
        return Table(None if unused else new_data, "new data"), {}
    if isinstance(new_data, Mapping) and set(needed) <= new_data.keys() <= {*PARTS, "data"}:
        return Table(new_data.get("data"), "new data"), {part: new_data[part] for part in needed}
    if len(needed) > 1 or problem.model.labels(parts):
        keys = [*needed, "data"] if problem.model.labels(parts) else needed
        raise ValueError(
            f"The model was fitted with a design array, so new_data must be a dict with the keys "
            f"{keys}: a matrix for each such part, and a frame as 'data' for any formula."
        )
    return Table(new_data if is_frame(new_data) else None, "new data"), {needed[0]: new_data}


def _read_design(problem: "Problem", part: str, given: Any, arguments: Arguments) -> np.ndarray:
    terms = problem.terms[part]
    if is_frame(given) and terms != tuple(f"x{i}" for i in range(len(terms))):
        table = Table(given, "new data")
        given = {term: table[term].to_pandas() for term in terms}
    array = np.asarray(arguments.design(given, "new_data").array)
    if array.shape[2] != len(terms):
        raise ValueError(
            f"new_data has {array.shape[2]} columns, but the {part} design was fitted with "
            f"{len(terms)}. Give a matrix of shape (rows, {len(terms)})."
        )
    checks.missing_design_rows(array, terms, checks.Place("new_data", RowNames(arguments.labels)))
    return array


def like_training(column: Column, training: Column, name: str, row_name: RowNames) -> Column:
    """A column that was numeric in training must be so again."""
    if training.levels is not None:
        return column
    values = as_numbers(column, f"Column {name!r}", row_name)
    if np.isinf(values).any():
        row = row_name(np.argmax(np.isinf(values)))
        raise ValueError(f"Column {name!r} is infinite in {row}. Give a finite value.")
    allowed = (values == 0) | (values == 1) if training.kind == "boolean" else values % 1 == 0
    return Column(training.kind if (allowed | np.isnan(values)).all() else "float", values)


def _required(problem: "Problem", role: str, table: Table) -> str:
    source = problem.sources.get(role)
    if source is None or source not in table:
        column = f"a column {source!r} in the new data, or " if source else ""
        unit = " (1 gives a rate per unit)" if role == "exposure" else ""
        raise ValueError(
            f"The model was fitted with an {role}, so prediction needs one: "
            f"give {column}{role}={unit}."
        )
    return source


def observations(problem: "Problem", new: NewRows, chunk: Chunk) -> tuple[Observations, np.ndarray]:
    target, weights = new.target, None
    if new.runs is None:
        rows = np.arange(new.n_rows)[None]
    else:
        order, starts, sizes = new.runs
        index, real = groups.padded_index(starts[chunk.datasets], sizes[chunk.datasets])
        target = target._replace(rows=order[index], real=real)
        rows = np.where(real, order[index], -1)
        weights = None if real.all() else real.astype(np.float64)
    designs, offsets = problem.model.build(chunk, new.parts, target)
    values = {role: cells.take(chunk.datasets, target.rows) for role, cells in new.cells.items()}
    offsets = add_offset(offsets, values.get("offset"))
    counts = np.zeros((len(chunk.datasets), rows.shape[1]))
    return Observations(counts, designs, offsets, values.get("exposure"), weights), rows


def add_offset(offsets: dict[str, np.ndarray], given: np.ndarray | None) -> dict[str, np.ndarray]:
    """The formulas' offsets with that of `offset=` added to the count part."""
    if given is None:
        return offsets
    return offsets | {"count": offsets["count"] + given if "count" in offsets else given}
