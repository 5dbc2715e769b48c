"""Several families fitted to the same rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from jaxcount.families import Family
from jaxcount.inference.frequencies import frequency_table
from jaxcount.inference.likelihood_ratio import lr_table, warn_if_robust
from jaxcount.inference.model import Model
from jaxcount.inference.nesting import is_nested
from jaxcount.results import summary
from jaxcount.results.fit import Fit, Fits
from jaxcount.results.messages import MEANINGS
from jaxcount.results.summary import Block

_CRITERIA = ("aic", "bic")
_TIE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. `comparison["nb2"]` is that family's `Fit` or `Fits`."""

    models: tuple[Model, ...]

    @property
    def families(self) -> list[str]:
        return [model.family.name for model in self.models]

    def __len__(self) -> int:
        return len(self.models)

    def __iter__(self) -> Iterator[str]:
        return iter(self.families)

    def __getitem__(self, family: str | Family) -> Fit | Fits:
        name = family.name if isinstance(family, Family) else family
        if name not in self.families:
            raise KeyError(f"{name!r} was not compared. Choose from: {', '.join(self.families)}.")
        model = self.models[self.families.index(name)]
        return Fits(model) if model.problem.many else Fit(model)

    def table(self) -> pd.DataFrame:
        """A row for each family and dataset. A fit that failed has no difference or weight."""
        names = ("status", "loglik", "n_params", *_CRITERIA)
        columns = {name: self._stacked(name) for name in names}
        deltas = {name: self._deltas(name) for name in _CRITERIA}
        columns |= {f"delta_{name}": delta for name, delta in deltas.items()}
        for name, delta in deltas.items():
            support = np.exp(-delta / 2)
            columns[f"{name}_weight"] = support / np.nansum(support, axis=1, keepdims=True)
        return self.models[0].frame({"family": self.families}, columns)

    def best(self, criterion: str = "aic") -> str | pd.Series | None:
        """The name of the family with the least "aic" or "bic"; for a batch, one a dataset.

        A tie goes to the family that was listed first. It is None where no family could be fitted.
        """
        best = self._best(criterion)
        problem = self.models[0].problem
        return pd.Series(best, problem.names, object, "family") if problem.many else best[0]

    def frequencies(self, max_count: int | None = None) -> pd.DataFrame:
        """Each family's observed and expected frequencies: see `Fit.frequencies`."""
        models = [model for model in self.models if not model.family.quasi] or self.models
        tables = [frequency_table(model, max_count) for model in models]
        for model, table in zip(models, tables, strict=True):
            table.insert(int(model.problem.many), "family", model.family.name)
        return _by_dataset(tables, [(table["count"] == 0).cumsum() for table in tables])

    def tests(self) -> pd.DataFrame:
        """A likelihood-ratio test for each pair of families, in the datasets where they nest."""
        for model in self.models:
            model.require_maximum("A likelihood-ratio test")
        warn_if_robust(self.models[0], "A likelihood-ratio test")
        return self._tests()

    def summary(self) -> str:
        """The ranking and the tests, as text."""
        return summary.as_text(self._describe())

    def _repr_html_(self) -> str:
        return summary.as_html(self._describe())

    def __repr__(self) -> str:
        first = self.models[0]
        size = f", {len(first):,} datasets" if first.problem.many else ""
        return f"<Comparison: {summary.formula(first)}{size}; {', '.join(self.families)}>"

    def _stacked(self, name: str) -> np.ndarray:
        return np.stack([getattr(model, name) for model in self.models], axis=1)

    def _deltas(self, criterion: str) -> np.ndarray:
        if criterion not in _CRITERIA:
            raise ValueError(f"criterion must be 'aic' or 'bic', not {criterion!r}.")
        values = np.where(self._stacked("usable"), self._stacked(criterion), np.nan)
        return values - np.fmin.reduce(values, axis=1, keepdims=True)

    def _best(self, criterion: str) -> np.ndarray:
        leading = self._deltas(criterion) < _TIE
        places = np.where(leading.any(axis=1), leading.argmax(axis=1), -1)
        return np.array([*self.families, None], object)[places]

    def _tests(self) -> pd.DataFrame:
        first = self.models[0]
        tables, places = [lr_table(first, first, first.usable)[:0]], [np.zeros(0, int)]
        for null, alternative in permutations(self.models, 2):
            if (nested := is_nested(null, alternative)).any():
                tables.append(lr_table(null, alternative, nested)[nested])
                places.append(np.flatnonzero(nested))
        return _by_dataset(tables, places)

    def _describe(self) -> list[Block]:
        first, shown = self.models[0], summary.MOST_DATASETS
        parts = list(dict.fromkeys(part for model in self.models for part in model.family.parts))
        lines = [f"Comparison: {summary.formula(first)}", *summary.data_lines(first, parts)]
        table = self.table()[: shown * len(self)]
        blocks: list[Block] = ["\n".join(lines), table.drop(columns="bic_weight")]
        blocks += summary.more(len(first) - shown, "datasets", "table()")
        statuses = pd.unique(self._stacked("status").ravel())
        if notes := [f"{name}: {MEANINGS[name]}" for name in statuses if name != "ok"]:
            blocks.append("\n".join(notes))
        best = {name.upper(): self._best(name) for name in _CRITERIA}
        if first.problem.many:
            wins = {name: [(best[name] == x).sum() for x in self.families] for name in best}
            title = f"How many of the {len(first):,} datasets each family fits best:"
            return [*blocks, title, pd.DataFrame({"family": self.families, **wins})]
        blocks.append(" ".join(f"Best by {name}: {x[0] or 'none'}." for name, x in best.items()))
        plain = not first.regularisation and first.cov in ("observed", "expected")
        if plain and len(tests := self._tests()):
            blocks += ["Likelihood-ratio tests:", tests]
        return blocks


def _by_dataset(tables: Sequence[pd.DataFrame], places: Sequence[np.ndarray]) -> pd.DataFrame:
    """The tables as one, with each dataset's rows together."""
    order = np.argsort(np.concatenate(places), kind="stable")
    return pd.concat(tables, ignore_index=True).take(order).reset_index(drop=True)
