"""The designs and formula offsets of all parts, for any datasets and any rows."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.data.cells import read_only
from jaxcount.data.columns import Column, plain
from jaxcount.data.design import Design, build_design, plan_designs
from jaxcount.data.factor import (
    Factor,
    apply_factor,
    check_finite,
    check_meant_as_factor,
    learn_factor,
    values_like,
)
from jaxcount.data.formula import Formula
from jaxcount.data.table import RowNames
from jaxcount.observations import PARTS

Arrays = dict[str, np.ndarray]

# The degrees of freedom that each takes from the variance; None if it only centres.
_STANDARDISERS = {"center(_0)": None, "scale(_0)": 1, "standardize(_0)": 0}


class Chunk(NamedTuple):
    """Some datasets, and the training rows that each of them has."""

    datasets: np.ndarray
    rows: np.ndarray | None = None  # (B, R); None if they share all the rows
    real: np.ndarray | None = None  # (B, R), false for padding and gaps; None if there are none


class Target(NamedTuple):
    """Rows to build designs for, other than the training rows as they stand."""

    columns: Mapping[str, Column]
    values: Arrays  # of the factors that differ from training, under the state of all its rows
    arrays: Arrays  # of the parts that have no formula
    rows: np.ndarray | None  # (B, R) rows for each dataset; None if all go to every dataset
    real: np.ndarray | None = None
    row_name: RowNames | None = None  # to refuse a level that a dataset lacks; None gives NaN
    names: pd.Index | None = None  # of the datasets, for that refusal


@dataclass(frozen=True, eq=False)
class Model:
    designs: Mapping[str, Design]
    factors: Mapping[str, Factor]
    columns: Mapping[str, Column]  # on the training rows

    def labels(self, parts: Iterable[str]) -> list[str]:
        """The factors that some parts use."""
        formulas = filter(None, (self.designs[part].formula for part in parts))
        return list(dict.fromkeys(x.label for formula in formulas for x in formula.expressions))

    def select(self, datasets: np.ndarray, rows: np.ndarray | None) -> "Model":
        """The model of some datasets, which hold these `rows` of a long table."""
        designs = dict(self.designs)
        for part, design in self.designs.items():
            if design.array is not None and (rows is not None or len(design.array) > 1):
                array = design.array[datasets] if rows is None else design.array[:, rows]
                designs[part] = design._replace(array=array)
        if rows is None:
            same = all(designs[part] is self.designs[part] for part in designs)
            return self if same else replace(self, designs=designs)
        factors = {label: x._replace(values=x.values[rows]) for label, x in self.factors.items()}
        return Model(designs, factors, {name: x.take(rows) for name, x in self.columns.items()})

    def build(
        self, chunk: Chunk, parts: Iterable[str] = PARTS, target: Target | None = None
    ) -> tuple[Arrays, Arrays]:
        """The designs and the formulas' offsets, each dataset's as it would get them alone."""
        values, present = {}, {}
        for label in self.labels(parts):
            values[label], has = self._factor_values(self.factors[label], chunk, target)
            if has is not None:
                present[label] = has
        own = {*present, *(label for label in values if len(values[label]) > 1)}
        if chunk.real is not None:
            own |= {label for label in values if not self.factors[label].expression.rowwise}
        designs, offsets = {}, {}
        for part in parts:
            design = self.designs[part]
            if design.formula is None:
                array = target.arrays[part] if target else np.asarray(design.array)
                designs[part] = _take_design(array, chunk.datasets, (target or chunk).rows)
                continue
            if target is None and chunk.rows is None and own.isdisjoint(self.labels([part])):
                designs[part] = self._shared_designs[part]
            else:
                designs[part] = build_design(design, self.factors, values, present)
            if design.formula.offsets:
                offsets[part] = np.asarray(
                    sum(values[x.label][..., 0] for x in design.formula.offsets)
                )
        return designs, offsets

    @cached_property
    def _shared_designs(self) -> Arrays:
        values = {label: factor.values[None] for label, factor in self.factors.items()}
        built: dict[Formula, np.ndarray] = {}
        for design in self.designs.values():
            if design.formula and design.formula not in built:
                built[design.formula] = read_only(build_design(design, self.factors, values, {}))
        return {part: built[x.formula] for part, x in self.designs.items() if x.formula}

    def _factor_values(
        self, factor: Factor, chunk: Chunk, target: Target | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """A factor's values, and the levels that each dataset has if any lacks one."""
        label = factor.expression.label
        if chunk.real is not None and factor.expression.code in _STANDARDISERS:
            return self._standardised(factor, chunk, chunk.real, target), None
        if chunk.real is not None and not factor.expression.rowwise:
            trained, values = self._own_values(factor, chunk, chunk.real, target)
        else:
            trained = values = _take(factor.values, chunk.rows)
            if target:
                values = _take(target.values.get(label, factor.values), target.rows)
        if chunk.real is None or factor.levels is None:
            return values, None
        present = np.zeros((len(chunk.real), len(factor.levels) + 1), bool)
        present[np.arange(len(present))[:, None], np.where(chunk.real, trained, -1)] = True
        present[:, -1] = True  # where a missing value's code points
        if present.all():
            return values, None
        if target:
            unseen = ~present[np.arange(len(present))[:, None], values]
            unseen &= chunk.real.any(axis=1, keepdims=True)
            if target.real is not None:
                unseen &= target.real
            if target.row_name and target.names is not None and unseen.any():
                dataset, at = np.argwhere(unseen)[0]
                level = factor.levels[np.broadcast_to(values, unseen.shape)[dataset, at]]
                row = at if target.rows is None else target.rows[dataset, at]
                raise ValueError(
                    f"{label} has the level {plain(level)!r} in {target.row_name(row)}, unseen in "
                    f"dataset {plain(target.names[chunk.datasets[dataset]])!r}. Predict for that "
                    "dataset only at the levels that it has."
                )
            values = np.where(unseen, -1, values)
        return values, present[:, :-1]

    def _standardised(
        self, factor: Factor, chunk: Chunk, real: np.ndarray, target: Target | None
    ) -> np.ndarray:
        """`_own_values` for the commonest transforms, without a loop over datasets."""
        (name,) = factor.expression.columns
        ddof = _STANDARDISERS[str(factor.expression.code)]
        trained = _take(self.columns[name].values, chunk.rows).astype(np.float64)
        trained = np.broadcast_to(trained, real.shape)
        size = real.sum(axis=1, keepdims=True)
        first = np.take_along_axis(trained, real.argmax(axis=1, keepdims=True), axis=1)
        moved = (trained - first) * real  # so that a constant column comes out exactly zero
        mean = moved.sum(axis=1, keepdims=True) / np.maximum(size, 1)
        values = _take(target.columns[name].values, target.rows) if target else trained
        values = values - first - mean
        if ddof is not None:
            squares = np.square((moved - mean) * real).sum(axis=1, keepdims=True)
            values /= np.where(squares > 0, np.sqrt(squares / np.maximum(size - ddof, 1)), np.inf)
        return values[..., None]

    def _own_values(
        self, factor: Factor, chunk: Chunk, real: np.ndarray, target: Target | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learn a transform such as `scale(x)` from each dataset's own rows.

        A dataset with too few rows for it gets zero columns, so that it spoils no other.
        """
        expression = factor.expression
        tail, dtype = factor.values.shape[1:], factor.values.dtype
        trained = values = np.zeros((*real.shape, *tail), dtype)
        if target is None and chunk.rows is None:  # rows with a gap get their design too
            target = Target(self.columns, {}, {}, None)
        if target:
            source = next((target.columns[name].values for name in expression.columns), real[0])
            n_rows = len(source) if target.rows is None else target.rows.shape[1]
            values = np.zeros((len(real), n_rows, *tail), dtype)
        for i, has in enumerate(real):
            rows = np.flatnonzero(has) if chunk.rows is None else chunk.rows[i, has]
            columns = {name: self.columns[name].take(rows) for name in expression.columns}
            own = None
            with suppress(ValueError):
                own = (
                    learn_factor(expression, columns, len(rows), RowNames()) if len(rows) else None
                )
            if own is None or own.values.shape[1:] != tail:
                continue
            usable = np.isfinite(own.values).all(axis=0)
            trained[i, has] = np.where(usable, values_like(own, factor, RowNames()), 0)
            if target:
                at = None if target.rows is None else target.rows[i]
                columns = {name: target.columns[name].take(at) for name in expression.columns}
                learnt = factor._replace(state=own.state)
                row_name = (target.row_name or RowNames())._replace(positions=at)
                values[i] = np.where(usable, apply_factor(learnt, columns, n_rows, row_name), 0)
                if target.row_name:
                    check_finite(expression, values[i], columns, row_name)
        return trained, values


def _take(values: np.ndarray, index: np.ndarray | None) -> np.ndarray:
    return values[None] if index is None else values.take(index, axis=0)


def _take_design(array: np.ndarray, datasets: np.ndarray, index: np.ndarray | None) -> np.ndarray:
    if index is not None:
        return array[0][index]
    return np.asarray(array if len(array) == 1 else array[datasets], np.float64)


def learn_model(
    parts: Mapping[str, Formula | Design],
    columns: Mapping[str, Column],
    sizes: tuple[int, int],
    row_name: RowNames,
    known: Mapping[str, Factor] | None = None,
) -> Model:
    """Evaluate each factor once. `sizes` are the rows in all and those of the largest dataset."""
    factors = {}
    formulas = [x for x in parts.values() if isinstance(x, Formula)]
    for expression in dict.fromkeys(x for formula in formulas for x in formula.expressions):
        if known and expression.label in known:
            factors[expression.label] = known[expression.label]
            continue
        for name in expression.columns:
            _check_no_infinity(name, columns[name], row_name)
        factor = learn_factor(expression, columns, sizes[0], row_name)
        check_meant_as_factor(factor, columns, row_name)
        check_finite(expression, factor.values, columns, row_name)
        factors[expression.label] = factor
    return Model(plan_designs(parts, factors, sizes[1]), factors, columns)


def _check_no_infinity(name: str, column: Column, row_name: RowNames) -> None:
    if column.kind == "float" and (infinite := np.isinf(column.values)).any():
        raise ValueError(
            f"Column {name!r} is infinite in {row_name(np.argmax(infinite))}. "
            "Correct the value, or mark it as missing (NaN)."
        )
