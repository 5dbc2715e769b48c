"""What a fit and a batch both offer."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxcount.inference import (
    bootstrap,
    coefficients,
    covariance,
    effects,
    frequencies,
    hypotheses,
    influence,
    likelihood_ratio,
    prediction,
    profile,
    residuals,
    specification,
)
from jaxcount.inference.hypotheses import Name
from jaxcount.inference.model import Model
from jaxcount.results import summary


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A batch's frames have a `dataset` column in front.

    An array has one value for each row of the input, in its order, and NaN where there is none.
    For a wide table of counts it is observations x datasets.
    """

    model: Model

    @property
    def family(self) -> str:
        return self.model.family.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {summary.headline(self.model)}>"

    def _repr_html_(self) -> str:
        return summary.as_html(summary.describe(self.model))

    def summary(self) -> str:
        """The model, how the fit ended, and the estimates, as text."""
        return summary.as_text(summary.describe(self.model))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `jaxcount.load` reads back."""
        from jaxcount.storage import write_model

        write_model(self.model, path)

    # Estimates

    def table(self, level: float = 0.95, *, small_sample: bool = True) -> pd.DataFrame:
        """The coefficients, with standard errors, z tests and Wald intervals.

        Where the errors rest on a fitted dispersion or a sandwich, the intervals are widened for a
        `small_sample`. Otherwise they take the normal quantile.
        """
        return coefficients.coefficient_table(self.model, level, small_sample)

    def parameters(self, level: float = 0.95) -> pd.DataFrame:
        """The parameters on their natural scales, with standard errors and intervals."""
        return coefficients.parameter_table(self.model, level)

    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance matrix, labelled by part and term."""
        return covariance.covariance_table(self.model)

    def with_covariance(self, cov: str = "observed", scale: str = "pearson") -> Self:
        """The same estimates with the "observed", "expected", "hc0" or "cluster" covariance."""
        return type(self)(covariance.with_covariance(self.model, cov, scale))

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp(coefficient): rate ratios in the count part and odds ratios in the zero part."""
        return hypotheses.ratio_table(self.model, level)

    def contrast(
        self, multiples: Any, exponentiate: bool = False, level: float = 0.95
    ) -> pd.DataFrame:
        """Linear combinations: {term: multiple}, {label: {term: multiple}}, or a matrix.

        A term is a name in `table()`, or (part, name) where several parts have it.
        """
        return hypotheses.contrast_table(self.model, multiples, exponentiate, level)

    def delta(self, function: Callable[[Any], Any], level: float = 0.95) -> pd.DataFrame:
        """The delta method for a JAX function, such as `lambda b: b["count"]["x"] ** 2`.

        It may return a number, an array, or a dict of them.
        """
        return hypotheses.delta_table(self.model, function, level)

    def profile_intervals(
        self, terms: Name | Sequence[Name] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Likelihood-ratio intervals, with every other coefficient refitted."""
        return profile.profile_table(self.model, terms, level)

    def bootstrap(
        self, n: int = 999, seed: int = 0, *, level: float = 0.95, parametric: bool = False
    ) -> pd.DataFrame:
        """Percentile intervals from `n` refits to resampled rows or clusters, or to simulations."""
        return bootstrap.interval_table(self.model, n, seed, level, parametric)

    def marginal_effects(
        self, variables: str | Sequence[str] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The average slope of E[y|x] in each number, and its change from each reference level."""
        return effects.marginal_effects(self.model, variables, level)

    def effect_curve(self, variable: str, points: int = 50, level: float = 0.95) -> pd.DataFrame:
        """The average of E[y|x] with `variable` set to each level, or to points over its range."""
        return effects.effect_curve(self.model, variable, points, level)

    # Tests

    def wald_test(self, terms: Any) -> pd.DataFrame:
        """The joint test that some terms, or some contrasts as `contrast` takes them, are 0."""
        return hypotheses.wald_test(self.model, terms)

    def lr_test(self, other: "Results") -> pd.DataFrame:
        """The likelihood-ratio test of two nested fits, in either order."""
        return likelihood_ratio.lr_test(self.model, model_of(other))

    def bootstrap_lr_test(self, other: "Results", n: int = 999, seed: int = 0) -> pd.DataFrame:
        """`lr_test` with its p-value from `n` datasets simulated under the smaller model."""
        return bootstrap.lr_test(self.model, model_of(other), n, seed)

    def vuong(self, other: "Results") -> pd.DataFrame:
        """Vuong's test of two fits that do not nest. A positive statistic favours this one."""
        return specification.vuong(self.model, model_of(other))

    def dispersion_test(self, alternative: str = "greater") -> pd.DataFrame:
        """Cameron and Trivedi's test of a Poisson fit: "greater", "less" or "two-sided"."""
        return specification.dispersion_test(self.model, alternative)

    def zero_inflation_test(self, alternative: str = "greater") -> pd.DataFrame:
        """The score test for more zeros than the family gives; "less" is for fewer."""
        return specification.zero_inflation_test(self.model, alternative)

    def drop_one(self) -> pd.DataFrame:
        """A likelihood-ratio test of each term that no interaction contains."""
        return likelihood_ratio.drop_one(self.model)

    def goodness_of_fit(self, min_expected: float = 5.0) -> pd.DataFrame:
        """The chi-square test of observed against expected frequencies, sparse cells pooled."""
        return frequencies.goodness_of_fit(self.model, min_expected)

    # How well it fits

    def stats(self) -> pd.DataFrame:
        """A row for each dataset: its status and how well the model fits it."""
        model = self.model
        columns = {name: getattr(model, name) for name in ("status", "loglik", "aic", "bic")}
        return model.frame(
            {}, {**columns, "nobs": model.estimates.nobs, "n_params": model.n_params}
        )

    def statistics(self) -> pd.DataFrame:
        """`stats`, with AICc, the deviance, Pearson's chi-square and their scaled forms."""
        return residuals.statistics_table(self.model)

    def residuals(self, kind: str = "response", seed: int = 0) -> np.ndarray:
        """Residuals of `kind` "response", "pearson", "deviance" or (randomised) "quantile"."""
        return residuals.residuals(self.model, kind, seed)

    def influence(self) -> pd.DataFrame:
        """Each row's leverage and Cook's distance."""
        return influence.influence_table(self.model)

    def frequencies(self, max_count: int | None = None) -> pd.DataFrame:
        """Observed and expected frequencies. The last row holds `max_count` and all above it.

        By default that is the largest count, or 100 if that is less.
        """
        return frequencies.frequency_table(self.model, max_count)

    # Prediction

    def predict(
        self,
        new_data: Any = None,
        kind: str = "mean",
        *,
        k: int | None = None,
        q: float | None = None,
        exposure: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """One value for each fitted row, or for each row of `new_data`.

        Args:
            kind: "mean" for E[y|x], "rate" for that over the exposure, "variance", "zero" for
                P(Y = 0), "probability" for P(Y = `k`), or "quantile" for the quantile `q`.
            exposure, offset: For the new rows; by default, the columns that the fit used.
        """
        return prediction.predict(
            self.model, new_data, kind, k, q, exposure=exposure, offset=offset
        )

    def predict_interval(
        self,
        new_data: Any = None,
        kind: str = "mean",
        *,
        interval: str = "confidence",
        level: float = 0.95,
        k: int | None = None,
        exposure: Any = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """`predict` with a "confidence" interval, or a "prediction" interval for a new count."""
        return prediction.interval_table(
            self.model, new_data, kind, interval, level, k, exposure=exposure, offset=offset
        )

    def simulate(
        self,
        n: int = 1,
        seed: int = 0,
        *,
        new_data: Any = None,
        exposure: Any = None,
        offset: Any = None,
    ) -> np.ndarray:
        """`n` sets of counts from the fitted model. Each `result[i]` is shaped like `predict()`."""
        return prediction.simulate(self.model, n, seed, new_data, exposure=exposure, offset=offset)


def model_of(other: Results) -> Model:
    if not isinstance(other, Results):
        raise ValueError(f"Give another fit to compare with, not a {type(other).__name__}.")
    return other.model
