"""A problem as JSON and plain arrays. Transforms are learnt again from the saved rows."""

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxcount.data.allowlist import check_allowed
from jaxcount.data.cells import BLOCK_CELLS, Cells, is_sparse, read_only
from jaxcount.data.columns import Column, plain
from jaxcount.data.design import Design, array_design, plan_designs
from jaxcount.data.expression import Expression
from jaxcount.data.factor import Factor, learn_factor, values_like
from jaxcount.data.formula import Formula, parse_formula, split_formula
from jaxcount.data.model import Model
from jaxcount.data.table import RowNames
from jaxcount.observations import PARTS

if TYPE_CHECKING:
    from jaxcount.data.problem import Problem

_PLAIN_FIELDS = ("many", "response", "n_rows", "n_dropped", "grouped")


def write(problem: "Problem") -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}

    def keep(array: np.ndarray | None) -> str | None:
        if array is None:
            return None
        arrays[f"array{len(arrays)}"] = np.asarray(array)
        return f"array{len(arrays) - 1}"

    def labels(index: pd.Index | None) -> Any:
        if index is None:
            return None
        if isinstance(index, pd.MultiIndex):
            return {"levels": [labels(index.get_level_values(i)) for i in range(index.nlevels)]}
        name = None if index.name is None else str(index.name)
        if isinstance(index.dtype, pd.DatetimeTZDtype):
            return {
                "name": name,
                "array": keep(index.tz_convert(None).to_numpy()),
                "zone": str(index.tz),
            }
        if isinstance(index.dtype, np.dtype) and index.dtype != object:
            return {"name": name, "array": keep(index.to_numpy())}
        items = map(plain, index.tolist())
        return {"name": name, "list": [x if isinstance(x, int | float) else str(x) for x in items]}

    def cells(x: Cells) -> dict[str, Any]:
        common = {"kept": x.kept is not None, "gaps": x.gaps}
        if not is_sparse(x.values):
            return common | {"dense": keep(x.values)}
        pieces = x.values.data, x.values.indices, x.values.indptr
        return common | {"sparse": [keep(piece) for piece in pieces], "shape": list(x.values.shape)}

    model = problem.model
    description = {field: getattr(problem, field) for field in _PLAIN_FIELDS} | {
        "by": list(problem.by),
        "sources": dict(problem.sources),
        "names": labels(problem.names),
        "sizes": keep(problem.sizes),
        "largest": keep(problem.largest),
        "positions": keep(problem.positions),
        "cells": {role: cells(x) for role, x in sorted(problem.cells.items())},
        "columns": {
            name: {"kind": x.kind, "values": keep(x.values), "levels": labels(x.levels)}
            for name, x in model.columns.items()
        },
        "parts": {
            part: {
                "formula": problem.formulas[part],
                "terms": list(x.terms),
                "array": keep(x.array),
            }
            for part, x in model.designs.items()
        },
        "factors": {
            label: {
                "levels": labels(x.levels),
                "fields": list(x.fields),
                "spans_intercept": x.spans_intercept,
            }
            for label, x in model.factors.items()
        },
    }
    return description, arrays


def read(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray], trusted: bool
) -> dict[str, Any]:
    """The fields of a `Problem`."""
    try:
        return _read(description, arrays, trusted)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise ValueError(f"The saved data is damaged ({type(error).__name__}: {error}).") from error


def _read(
    saved: Mapping[str, Any], arrays: Mapping[str, np.ndarray], trusted: bool
) -> dict[str, Any]:
    positions = saved["positions"] and read_only(arrays[saved["positions"]])
    n_held = saved["n_rows"] if positions is None else len(positions)
    sizes = read_only(arrays[saved["sizes"]])
    names = _labels(saved["names"], arrays)
    cells = {role: _cells(x, arrays, positions) for role, x in saved["cells"].items()}
    columns = {
        name: Column(x["kind"], arrays[x["values"]], _labels(x["levels"], arrays))
        for name, x in saved["columns"].items()
    }
    lengths = {len(x.values) for x in columns.values()}
    lengths |= {x.values.shape[1] if x.kept is None else len(x.kept) for x in cells.values()}
    if lengths != {n_held} or len(names) != len(sizes) or sizes.max() > n_held:
        raise ValueError("The saved data is damaged: its arrays differ in length.")

    parts: dict[str, Formula | Design] = {}
    for part in PARTS:
        x = saved["parts"][part]
        if x["formula"] is None:
            parts[part] = array_design(read_only(arrays[x["array"]]), tuple(x["terms"]))
        else:
            parts[part] = parse_formula(split_formula(x["formula"])[1], columns)
    expressions = {
        x.label: x for f in parts.values() if isinstance(f, Formula) for x in f.expressions
    }
    if not trusted:
        for expression in expressions.values():
            check_allowed(expression)
    factors = {
        label: _factor(expression, saved, arrays, columns, n_held)
        for label, expression in expressions.items()
    }
    designs = plan_designs(parts, factors, int(sizes.max()))
    for part, design in designs.items():
        if list(design.terms) != saved["parts"][part]["terms"]:
            raise ValueError(
                f"The saved {part} formula no longer gives the saved terms. Fit it again."
            )
    return {field: saved[field] for field in _PLAIN_FIELDS} | {
        "by": tuple(saved["by"]),
        "sources": dict(saved["sources"]),
        "names": names,
        "sizes": sizes,
        "largest": arrays[saved["largest"]],
        "positions": positions,
        "cells": cells,
        "model": Model(designs, factors, columns),
    }


def _labels(saved: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if saved is None:
        return None
    if "levels" in saved:
        return pd.MultiIndex.from_arrays([_labels(level, arrays) for level in saved["levels"]])
    if "list" in saved:
        return pd.Index(saved["list"], name=saved["name"], dtype=object)
    index = pd.Index(arrays[saved["array"]], name=saved["name"])
    return index.tz_localize("UTC").tz_convert(saved["zone"]) if "zone" in saved else index


def _cells(saved: Any, arrays: Mapping[str, np.ndarray], positions: np.ndarray | None) -> Cells:
    if "dense" in saved:
        values = read_only(arrays[saved["dense"]])
    else:
        from scipy.sparse import csr_array

        values = csr_array(tuple(arrays[key] for key in saved["sparse"]), tuple(saved["shape"]))
        values.check_format(full_check=True)  # SciPy does not check indices when it uses them
    return Cells(values, positions if saved["kept"] else None, saved["gaps"])


def _factor(
    expression: Expression,
    saved: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    columns: Mapping[str, Column],
    n_rows: int,
) -> Factor:
    """The factor with its saved levels, which a selection of datasets may not all have."""
    entry = saved["factors"][expression.label]
    levels, fields = _labels(entry["levels"], arrays), tuple(entry["fields"])
    if saved["grouped"] and levels is None and not expression.rowwise:  # each group learns its own
        blank = np.broadcast_to(0.0, (n_rows, max(len(fields), 1)))
        return Factor(expression, blank, {}, fields, entry["spans_intercept"])
    learnt = learn_factor(expression, columns, n_rows, RowNames())
    factor = learnt._replace(levels=levels)
    return factor._replace(values=values_like(learnt, factor, RowNames()))


def fingerprint(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for array in arrays.values():
        digest.update(f"{array.dtype}{array.shape}".encode())
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        for piece in np.nditer(array, flags, buffersize=BLOCK_CELLS, order="C"):
            digest.update(np.asarray(piece).tobytes())
    return digest.hexdigest()
