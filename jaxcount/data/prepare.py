"""From every form of call to one checked `Problem`."""

import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.data import checks, groups
from jaxcount.data.arguments import Arguments, describe
from jaxcount.data.cells import Cells, Matrix, is_anndata, is_sparse, read_matrix, read_only
from jaxcount.data.columns import plain
from jaxcount.data.design import Design
from jaxcount.data.expression import Expression
from jaxcount.data.factor import apply_factor, check_finite, learn_factor
from jaxcount.data.formula import INTERCEPT, Formula, parse_formula, parse_response, split_formula
from jaxcount.data.model import learn_model
from jaxcount.data.problem import Problem
from jaxcount.data.table import RowNames, Table, as_numbers, normal


class DroppedRowsWarning(UserWarning):
    """Rows, or cells of a wide table, were left out because a value is missing."""


def prepare(
    formula: str | None = None,
    data: Any = None,
    *,
    many: bool | None,
    counts: Any = None,
    design: Any = None,
    by: Any = None,
    zero: Any = None,
    dispersion: Any = None,
    exposure: Any = None,
    offset: Any = None,
    weights: Any = None,
    censored: Any = None,
    cluster: Any = None,
    positive: bool = False,
) -> Problem:
    """Read and check the data of a fit. `many=None` infers whether it is a batch."""
    if is_anndata(data):
        data, counts = data.obs, data if counts is None else counts
    table = Table(counts.obs if data is None and is_anndata(counts) else data)
    left, right = ("", None) if formula is None else split_formula(formula)
    if right is not None and design is not None:
        raise ValueError("Give a formula or design=, not both.")
    response, matrix = _read_counts(left, counts, table)
    many = _is_many(many, matrix, by)
    wide = many and by is None and matrix.values.ndim == 2
    names = _dataset_names(matrix, wide, response)
    arguments = Arguments(table, _n_rows(table, matrix), names if wide else None)

    given = {"exposure": exposure, "offset": offset, "weights": weights}
    given |= {"censored": censored, "cluster": cluster}
    given = {role: value for role, value in given.items() if value is not None}
    sources = {role: normal(value) for role, value in given.items() if isinstance(value, str)}
    values = {"counts": arguments.matrix("counts=", matrix)}
    values |= {role: arguments.values(role, value) for role, value in given.items()}
    keys = _by_keys(by, table)
    by_names = tuple(normal(key) for key in keys if isinstance(key, str))
    taken = {*sources.values(), *by_names, *(response.columns if response else ())}
    if _are_names(counts, table):
        taken |= set(counts)
    parts = {
        "count": _read_part("design", design if right is None else right, arguments, taken),
        "zero": _read_part("zero", zero, arguments, taken),
        "dispersion": _read_part("dispersion", dispersion, arguments, taken),
    }
    used = [name for x in parts.values() if isinstance(x, Formula) for name in x.columns]
    columns = {name: table[name] for name in used}

    missing = {repr(name): column.missing() for name, column in columns.items()}
    what = {role: describe(role, value) for role, value in given.items()}
    what["counts"] = describe("count", response.label) if response else "counts="
    for role, array in values.items():
        if array.shape[0] == 1 and array.dtype.kind == "f":
            title = response.label if role == "counts" and response else sources.get(role)
            missing[repr(title) if title else f"{role}="] = np.isnan(array[0])
    missing |= _missing_in_designs(parts, values, arguments)
    member = None
    if keys:
        titles = [key if isinstance(key, str) else None for key in keys]
        member, names = groups.find_groups([arguments.column(key, "by=") for key in keys], titles)
        missing["by="] = member < 0
    missing = {title: rows for title, rows in missing.items() if rows.any()}
    positions, sizes = _hold_rows(missing, member, len(names), arguments.n_rows)
    n_held = arguments.n_rows if positions is None else len(positions)

    row_name = RowNames(arguments.labels, positions)
    cells = _check_cells(values, what, row_name, names)
    cells["counts"], largest = checks.compact_counts(cells["counts"])
    place = checks.Place(what["counts"], row_name, names if wide else None)
    checks.check_possible(cells, positive, place, what.get("exposure", ""))
    if member is not None:
        largest = np.zeros(len(names))
        starts = groups.starts_of(sizes)[sizes > 0]
        largest[sizes > 0] = np.maximum.reduceat(cells["counts"].values[0], starts)
    if positions is not None:
        columns = {name: column.take(positions) for name, column in columns.items()}
        for part, x in parts.items():
            if isinstance(x, Design) and x.array is not None:
                parts[part] = x._replace(array=read_only(x.array.take(positions, axis=1)))
    model = learn_model(parts, columns, (n_held, int(sizes.max())), row_name)
    _report_missing(missing, [role for role in cells if cells[role].gaps], n_held, arguments)
    return Problem(
        many=many,
        names=names,
        response=response.label if response else "counts",
        n_rows=arguments.n_rows,
        n_dropped=arguments.n_rows - n_held,
        sizes=read_only(sizes),
        largest=largest,
        positions=None if positions is None else read_only(positions),
        grouped=member is not None,
        by=by_names if len(by_names) == len(keys) else (),
        cells=cells,
        sources=sources,
        model=model,
    )


def _are_names(value: Any, table: Table) -> bool:
    """Whether a list names columns, rather than holding a label for each row."""
    if not (isinstance(value, list | tuple) and value and isinstance(value[0], str)):
        return False
    if not (table.names and all(isinstance(item, str) for item in value)):
        return False
    return len(value) != table.n_rows or all(item in table for item in value)


def _by_keys(by: Any, table: Table) -> list[Any]:
    return [] if by is None else list(by) if _are_names(by, table) else [by]


def _read_counts(left: str, counts: Any, table: Table) -> tuple[Expression | None, Matrix]:
    if left and counts is not None:
        raise ValueError(
            f"The counts are given twice: as {left!r} in the formula and as counts=. "
            "With counts=, start the formula with '~'."
        )
    if isinstance(counts, str):
        left = f"`{counts}`"
    if not left:
        if counts is None:
            raise ValueError(
                "No counts were given. Write a formula such as 'y ~ x', or pass counts=."
            )
        if _are_names(counts, table):
            counts = {name: table[name].to_pandas() for name in counts}
        return None, read_matrix(counts, "counts=")
    response = parse_response(left, table.names)
    columns = {name: table[name] for name in response.columns}
    row_name = RowNames(table.labels)
    if response.code is None:
        what = describe("count", response.label)
        return response, Matrix(as_numbers(columns[response.label], what, row_name))
    complete = np.ones(table.n_rows or 0, bool)
    for column in columns.values():
        complete &= ~column.missing()
    rows = np.flatnonzero(complete)
    factor = learn_factor(
        response, {x: columns[x].take(rows) for x in columns}, len(rows), row_name
    )
    if factor.values.shape[1:] != (1,):
        raise ValueError(f"The response {response.label} must be one column of counts.")
    values = apply_factor(factor, columns, len(complete), row_name)
    check_finite(response, values, columns, row_name)
    return response, Matrix(values[:, 0])


def _is_many(many: bool | None, matrix: Matrix, by: Any) -> bool:
    shape = matrix.values.shape
    if len(shape) not in (1, 2):
        raise ValueError(f"counts= has shape {shape}. Give (rows,) or (rows, datasets).")
    if 0 in shape:
        raise ValueError(f"There are no counts to fit: their shape is {shape}.")
    several = len(shape) == 2 and shape[1] > 1
    if several and by is not None:
        raise ValueError("by= splits one column of counts. Give it or a counts= table, not both.")
    if many is None:
        return several or by is not None
    if not many and (several or by is not None):
        cause = f"counts= has shape {shape}" if several else "by= was given"
        raise ValueError(f"fit takes one dataset, but {cause}. Use fit_many.")
    return many


def _dataset_names(matrix: Matrix, wide: bool, response: Expression | None) -> pd.Index:
    if not wide or matrix.names is None:
        return (
            pd.Index([response.label])
            if response
            else pd.RangeIndex(matrix.values.shape[1] if wide else 1)
        )
    if not matrix.names.is_unique:
        twice = plain(matrix.names[matrix.names.duplicated()][0])
        raise ValueError(f"counts= has several datasets named {twice!r}. Make the names unique.")
    return matrix.names


def _n_rows(table: Table, matrix: Matrix) -> int:
    return matrix.values.shape[0] if table.n_rows is None else table.n_rows


def _read_part(keyword: str, given: Any, arguments: Arguments, taken: set[str]) -> Formula | Design:
    if given is None:
        return INTERCEPT
    if not isinstance(given, str):
        return arguments.design(given, f"{keyword}=")
    left, right = split_formula(given)
    if left and (keyword == "design" or normal(left).strip("`") not in taken):
        raise ValueError(f"Cannot read {given!r} as a right-hand side. Write '~ {right}'.")
    return parse_formula(right, arguments.table.names, taken)


def _missing_in_designs(
    parts: Mapping[str, Formula | Design], values: dict[str, Any], arguments: Arguments
) -> dict[str, np.ndarray]:
    """The incomplete rows of shared designs. Those of one dataset's become gaps in `values`."""
    missing = {}
    for part, design in parts.items():
        if isinstance(design, Design) and design.array is not None:
            what = "design=" if part == "count" else f"{part}="
            names = arguments.names if len(design.array) > 1 else None
            place = checks.Place(what, RowNames(arguments.labels), names)
            rows = checks.missing_design_rows(design.array, design.terms, place)
            if rows is not None and len(rows) == 1:
                missing[what] = rows[0]
            elif rows is not None:
                values["design"] = np.where(
                    rows, np.float32("nan"), values.get("design", np.float32(0))
                )
    return missing


def _hold_rows(
    missing: Mapping[str, np.ndarray], member: np.ndarray | None, n_datasets: int, n_rows: int
) -> tuple[np.ndarray | None, np.ndarray]:
    """The positions of the complete rows, ordered by dataset, and how many each dataset has."""
    dropped = np.logical_or.reduce(list(missing.values())) if missing else np.False_
    if dropped.all():
        raise ValueError(
            f"No rows are left: each has a missing value in {' or '.join(missing)}. "
            "Fill the values in, or leave the column out."
        )
    if member is not None:
        return groups.sort_by_group(np.where(dropped, -1, member), n_datasets)
    positions = np.flatnonzero(~dropped) if missing else None
    return positions, np.full(n_datasets, n_rows if positions is None else len(positions))


def _check_cells(
    values: Mapping[str, Any], what: Mapping[str, str], row_name: RowNames, names: pd.Index
) -> dict[str, Cells]:
    cells = {}
    kept = row_name.positions
    for role, array in values.items():
        if array.shape[0] == 1 and not is_sparse(array):
            array = array if kept is None else array[:, kept]
            checks.check_values(role, Cells(array), checks.Place(what[role], row_name))
            if role == "cluster" and kept is not None:
                array = groups.dense_codes(array)
            cells[role] = Cells(read_only(np.asarray(array, np.float64)))
        else:
            place = checks.Place(what.get(role, role), RowNames(row_name.labels), names)
            cells[role] = checks.check_values(role, Cells(array, kept), place)
    return cells


def _report_missing(
    missing: Mapping[str, np.ndarray], gaps: list[str], n_held: int, arguments: Arguments
) -> None:
    sentences = []
    if missing:
        first = RowNames(arguments.labels)(min(np.argmax(rows) for rows in missing.values()))
        sentences.append(
            f"Dropped {arguments.n_rows - n_held:,} of {arguments.n_rows:,} rows with a missing "
            f"value in {', '.join(missing)}; the first is {first}."
        )
    if gaps:
        where = ", ".join(f"{role}=" for role in gaps)
        sentences.append(f"Dropped the missing cells of {where}, each from its own dataset only.")
    if sentences:
        warnings.warn(" ".join(sentences), DroppedRowsWarning, stacklevel=_outside_package())


def _outside_package() -> int:
    """The `stacklevel` of the user's call, so that each place that drops rows is reported."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return level
