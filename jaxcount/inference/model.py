"""A family fitted to one or many datasets: what every piece of inference starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.core.estimate import Estimates
from jaxcount.core.status import STATUS_NAMES, Status
from jaxcount.data import Problem
from jaxcount.families import Family


@dataclass(frozen=True, eq=False)
class Model:
    """Arrays have a row for each of the N datasets and a column for each of the P coefficients."""

    family: Family
    problem: Problem
    estimates: Estimates  # whose `root` gives the covariance that was asked for
    cov: str = "observed"
    scale: np.ndarray | None = None  # (N,), a quasi-likelihood's variance over the mean
    regularisation: Mapping[str, Any] | None = None  # the penalties and bounds, as JSON values

    def __len__(self) -> int:
        return len(self.problem)

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """(part, term) for each coefficient."""
        return [(part, term) for part in self.family.parts for term in self.problem.terms[part]]

    @property
    def keys(self) -> dict[str, list[str]]:
        """The columns that name each coefficient in a table."""
        return {"part": [x[0] for x in self.labels], "term": [x[1] for x in self.labels]}

    @cached_property
    def estimate(self) -> np.ndarray:
        """The coefficients as they are reported: infinite under separation, NaN if aliased."""
        return self.estimates.coefficients + self.estimates.limit

    @cached_property
    def std_error(self) -> np.ndarray:
        root = self.estimates.root
        variance = np.einsum("nj,njp,njp->np", ~self.estimates.flat, root, root)
        return np.where(self.estimates.limit == 0, np.sqrt(variance), np.nan)

    @property
    def status(self) -> np.ndarray:
        return np.array(STATUS_NAMES, object)[self.estimates.status]

    @cached_property
    def usable(self) -> np.ndarray:
        """Whether each fit reached a maximum, perhaps at a limit, that says something."""
        return self.estimates.status < Status.NO_INFORMATION

    @property
    def loglik(self) -> np.ndarray:
        """NaN for a quasi-likelihood, which has none."""
        return np.full(len(self), np.nan) if self.family.quasi else self.estimates.loglik

    @cached_property
    def n_params(self) -> np.ndarray:
        return (~self.estimates.aliased).sum(axis=1)

    @property
    def df_residual(self) -> np.ndarray:
        """Observations less coefficients, those of the dispersion aside; NaN if none are left."""
        counted = np.array(self.keys["part"]) != "dispersion"
        df = self.estimates.nobs - (~self.estimates.aliased[:, counted]).sum(axis=1)
        return np.where(df > 0, df, np.nan)

    @property
    def aic(self) -> np.ndarray:
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self) -> np.ndarray:
        nobs = self.estimates.nobs
        return self.n_params * np.log(np.where(nobs > 0, nobs, np.nan)) - 2 * self.loglik

    def require_maximum(self, what: str) -> None:
        if self.regularisation:
            raise ValueError(
                f"{what} needs a plain maximum-likelihood fit, and is not valid under a penalty "
                "or bounds. Refit without them."
            )

    def require_distribution(self, what: str) -> None:
        if self.family.quasi:
            raise ValueError(
                f"{what} needs a distribution, and {self.family.name} has only a mean and a "
                "variance. Fit family='genpoisson' or 'nb1', whose variance has the same form."
            )

    def require_uncensored(self, what: str) -> None:
        censored = self.problem.cells.get("censored")
        if censored is not None and (censored.values > 0).sum():
            raise ValueError(
                f"{what} is not defined when counts are censored. Use a family with a likelihood, "
                "with its observed covariance and likelihood-ratio tests."
            )

    def select(self, datasets: np.ndarray, *, many: bool | None = None) -> "Model":
        """The fits of some datasets, by position."""
        return replace(
            self,
            problem=self.problem.select(datasets, many=many),
            estimates=Estimates(*(array[datasets] for array in self.estimates)),
            scale=None if self.scale is None else self.scale[datasets],
        )

    def frame(self, keys: Mapping[str, Any], columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """A tidy frame from (N, K) `columns`, whose K rows a dataset are named by `keys`.

        A batch gets a `dataset` column in front.
        """
        rows = len(next(iter(keys.values()))) if keys else 1
        named = {"dataset": self.problem.names.to_flat_index().repeat(rows)}
        return pd.DataFrame(
            (named if self.problem.many else {})
            | {name: np.tile(np.array(key, object), len(self)) for name, key in keys.items()}
            | {name: np.ravel(column) for name, column in columns.items()}
        )


def check_whole(name: str, value: Any, least: int, most: int) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most and value % 1 == 0):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, and {level} does not.")
