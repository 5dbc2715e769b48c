"""Checked data and formulas, from which the engine takes a few datasets at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.data import groups, new_rows, state
from jaxcount.data.cells import Cells, chunks
from jaxcount.data.design import Design, array_design
from jaxcount.data.formula import Formula, parse_formula, split_formula, term_label
from jaxcount.data.model import Chunk, Model, Target, learn_model
from jaxcount.data.table import RowNames, suggest
from jaxcount.data.variables import Variable, change_variable, describe_variables
from jaxcount.observations import PARTS, Observations


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """One or many datasets. They share their rows, or each is a run of a long table's rows."""

    many: bool
    names: pd.Index
    response: str
    n_rows: int  # of the input
    n_dropped: int
    sizes: np.ndarray  # (N,) rows held for each dataset
    largest: np.ndarray  # (N,) counts
    positions: np.ndarray | None  # of the held rows in the input; None if they are all, in order
    grouped: bool
    by: tuple[str, ...]  # the columns that name a new row's dataset
    cells: Mapping[str, Cells]  # "counts", and those of exposure, offset, ... that were given
    sources: Mapping[str, str]  # the columns that they came from, if any
    model: Model

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"<Problem: {self.response}, {len(self):,} dataset(s), {self.n_rows:,} rows>"

    @property
    def formulas(self) -> dict[str, str | None]:
        """Each part's right-hand side, such as "~ x"; None for a design array."""
        return {part: x.formula and x.formula.text for part, x in self.model.designs.items()}

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        return {part: design.terms for part, design in self.model.designs.items()}

    @property
    def term_columns(self) -> dict[str, dict[str, tuple[int, ...]]]:
        return {part: design.term_columns for part, design in self.model.designs.items()}

    @property
    def n_held(self) -> int:
        return self.n_rows if self.positions is None else len(self.positions)

    @cached_property
    def _starts(self) -> np.ndarray:
        return groups.starts_of(self.sizes)

    def effort(self) -> np.ndarray:
        """A sort key that puts like datasets together: by size, then by largest count."""
        return self.sizes + np.log2(1 + self.largest) / 64

    def rows(self, datasets: Any) -> np.ndarray:
        """Each row's position in the input, of shape (B or 1, R); -1 for padding."""
        positions = np.arange(self.n_rows) if self.positions is None else self.positions
        if not self.grouped:
            return positions[None]
        index, real = groups.padded_index(self._starts[datasets], self.sizes[datasets])
        return np.where(real, positions[index], -1)

    def observations(self, datasets: Any) -> Observations:
        return self._observations(*self._chunk(datasets))

    def _chunk(self, datasets: Any) -> tuple[Chunk, dict[str, np.ndarray]]:
        datasets = np.asarray(datasets, np.intp)
        index = real = None
        if self.grouped:
            index, real = groups.padded_index(self._starts[datasets], self.sizes[datasets])
        values = {role: cells.take(datasets, index) for role, cells in self.cells.items()}
        if len(values["counts"]) != len(datasets):  # a lone dataset, asked for several times
            values["counts"] = np.repeat(values["counts"], len(datasets), axis=0)
        for role, cells in self.cells.items():
            if cells.gaps and (missing := np.isnan(values[role])).any():
                real = np.ones(values["counts"].shape, bool) if real is None else real
                real &= ~missing
                values[role] = np.where(missing, float(role == "exposure"), values[role])
        return Chunk(datasets, index, real), values

    def _observations(
        self, chunk: Chunk, values: dict[str, np.ndarray], target: Target | None = None
    ) -> Observations:
        designs, offsets = self.model.build(chunk, PARTS, target)
        if chunk.real is not None and not chunk.real.all():
            for role in {"counts", "censored"} & values.keys():
                values[role] = values[role] * chunk.real
            values["weights"] = values.get("weights", 1.0) * chunk.real
            for part, design in designs.items():
                if self.model.designs[part].formula is None and len(design) > 1:
                    designs[part] = np.where(chunk.real[..., None], design, 0.0)
        cluster = values.get("cluster")
        if cluster is not None and chunk.real is None and self.cells["cluster"].shared:
            cluster = cluster.astype(np.intp)
        elif cluster is not None:
            cluster = groups.dense_codes(cluster, chunk.real)
        return Observations(
            values["counts"],
            designs,
            new_rows.add_offset(offsets, values.get("offset")),
            values.get("exposure"),
            values.get("weights"),
            values["censored"] != 0 if "censored" in values else None,
            cluster,
        )

    def select(self, datasets: Any, *, many: bool | None = None) -> "Problem":
        """Just these datasets. With `many=False`, every new row is predicted for the one."""
        datasets = np.atleast_1d(np.asarray(datasets, np.intp))
        many = self.many if many is None else many
        rows, positions = None, self.positions
        if self.grouped and positions is not None:
            rows = groups.flat_index(self._starts[datasets], self.sizes[datasets])
            rows = rows if len(rows) else np.zeros(1, np.intp)  # padding needs a row to copy
            positions = positions[rows]
            cells = {role: Cells(x.values[:, rows]) for role, x in self.cells.items()}
        else:
            cells = {role: x.select(datasets) for role, x in self.cells.items()}
        return replace(
            self,
            many=many,
            names=self.names[datasets],
            sizes=self.sizes[datasets],
            largest=self.largest[datasets],
            positions=positions,
            by=self.by if many else (),
            cells=cells,
            model=self.model.select(datasets, rows),
        )

    def read_new_data(
        self,
        new_data: Any,
        *,
        exposure: Any = None,
        offset: Any = None,
        parts: Iterable[str] = PARTS,
    ) -> new_rows.NewRows:
        """Check new rows once, to pass as `new_data` for one chunk of datasets after another."""
        return new_rows.read(self, new_data, {"exposure": exposure, "offset": offset}, tuple(parts))

    def new_observations(
        self,
        new_data: Any,
        datasets: Any,
        *,
        exposure: Any = None,
        offset: Any = None,
        parts: Iterable[str] = PARTS,
    ) -> tuple[Observations, np.ndarray]:
        """New rows with zero counts, and their positions (B or 1, R) in `new_data`; -1 pads."""
        if not isinstance(new_data, new_rows.NewRows):
            new_data = self.read_new_data(new_data, exposure=exposure, offset=offset, parts=parts)
        needs_rows = self.grouped or any(cells.gaps for cells in self.cells.values())
        chunk = self._chunk(datasets)[0] if needs_rows else Chunk(np.asarray(datasets, np.intp))
        return new_rows.observations(self, new_data, chunk)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The data columns that the formulas use."""
        return describe_variables(self.model)

    def frame(self) -> pd.DataFrame:
        """Those columns on the rows in use, indexed by their position in the input."""
        columns = {name: self.model.columns[name].to_pandas() for name in self.variables}
        index = pd.RangeIndex(self.n_rows) if self.positions is None else self.positions
        return pd.DataFrame(columns, index=index).sort_index()

    def observations_with(
        self, datasets: Any, variable: str, *, value: Any = None, shift: Any = None
    ) -> Observations:
        """The observations with a variable set to `value` or moved by `shift` in every row.

        Either may be one for each dataset. A dataset that never saw the level gets NaN designs.
        """
        chunk, values = self._chunk(datasets)
        target = change_variable(self, chunk, variable, value, shift)
        return self._observations(chunk, values, target)

    def with_formulas(self, count: str | None = None, **others: str | None) -> "Problem":
        """The same rows under other formulas for some parts, on the same columns."""
        parts: dict[str, Formula | Design] = {}
        for part, text in {"count": count, **others}.items():
            if part not in PARTS:
                raise ValueError(f"There is no part {part!r}. {suggest(part, PARTS)}")
            if text is not None:
                parts[part] = formula = parse_formula(split_formula(text)[1], self.model.columns)
                for name in set(formula.columns) - self.model.columns.keys():
                    raise ValueError(
                        f"A reduced formula can use only the model's columns, and {name!r} is "
                        f"not one. {suggest(name, self.model.columns)}"
                    )
        return self._with_parts(parts)

    def droppable_terms(self, part: str) -> list[str]:
        """The terms, other than the intercept, that no interaction in the part contains."""
        design = self.model.designs[part]
        if design.formula is None:
            return list(design.terms) if len(design.terms) > 1 else []
        terms = design.formula.terms
        return [term_label(x) for x in terms if x and not any(set(x) < set(y) for y in terms)]

    def without_term(self, part: str, term: str) -> "Problem":
        """The same rows with one key of `term_columns[part]` left out."""
        design = self.model.designs[part]
        if term not in design.term_columns:
            raise ValueError(
                f"The {part} part has no term {term!r}. {suggest(term, design.term_columns)}"
            )
        if design.formula is not None:
            return self.with_formulas(**{part: design.formula.without(term)})
        array = np.delete(np.asarray(design.array), design.term_columns[term], axis=2)
        return self._with_parts(
            {part: array_design(array, tuple(x for x in design.terms if x != term))}
        )

    def _with_parts(self, changed: Mapping[str, Formula | Design]) -> "Problem":
        model = self.model
        parts = {part: changed.get(part, x.formula or x) for part, x in model.designs.items()}
        sizes = self.n_held, int(self.sizes.max())
        row_name = RowNames(None, self.positions)
        return replace(
            self, model=learn_model(parts, model.columns, sizes, row_name, model.factors)
        )

    def same_rows(self, other: "Problem") -> bool:
        """Whether both hold the same rows, counts, weights and censoring, as likelihoods must."""
        if not np.array_equal(self.sizes, other.sizes):
            return False
        for datasets in chunks(len(self), int(self.sizes.max())):
            pairs = zip(self._outcomes(datasets), other._outcomes(datasets), strict=True)
            if not all(np.all(ours == theirs) for ours, theirs in pairs):
                return False
        return True

    def _outcomes(self, datasets: np.ndarray) -> list[Any]:
        chunk, values = self._chunk(datasets)
        real = True if chunk.real is None else chunk.real
        outcomes = values["counts"], values.get("weights", 1), values.get("censored", 0)
        rows = self.rows(datasets)
        return [np.where(real, x, 0) for x in outcomes] + [np.where(real, rows, -1)]

    def fingerprint(self) -> str:
        """A hash of everything that a fit depends on."""
        return state.fingerprint(*self.to_state())

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The whole problem as a JSON-able description and plain arrays."""
        return state.write(self)

    @classmethod
    def from_state(
        cls,
        description: Mapping[str, Any],
        arrays: Mapping[str, np.ndarray],
        *,
        trusted: bool = False,
    ) -> "Problem":
        """Rebuild a problem. Unless `trusted`, its formulas must keep to the allowlist."""
        return cls(**state.read(description, arrays, trusted))
