"""Count regression as a scikit-learn estimator. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
import pandas as pd

from jaxcount import api
from jaxcount.core.likelihood import for_family, predictors
from jaxcount.data import prepare
from jaxcount.extras import require
from jaxcount.families import Family, get_family
from jaxcount.inference import kernels

require("sklearn", "sklearn", "jaxcount.sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.metrics import d2_tweedie_score  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["CountRegressor", "log_score"]


class CountRegressor(RegressorMixin, BaseEstimator):
    """Regression of counts by maximum likelihood, in any of jaxcount's families.

    Args:
        family: A name in `jaxcount.families.FAMILIES`, or a `Family`.
        ridge, lasso: Penalties on the slopes, against the summed log-likelihood.
        fit_intercept: Whether the count part has an intercept. The other parts always do.
        zero, dispersion: Whether the features drive that part too, where the family has it.

    Attributes:
        coef_, intercept_: Of the count part, on the log scale.
        table_: Every coefficient, as in `Fit.table`.
        status_, loglik_: As in `Fit`.
    """

    def __init__(
        self,
        family: str | Family = "nb2",
        *,
        ridge: float = 0.0,
        lasso: float = 0.0,
        fit_intercept: bool = True,
        zero: bool = False,
        dispersion: bool = False,
    ) -> None:
        self.family = family
        self.ridge = ridge
        self.lasso = lasso
        self.fit_intercept = fit_intercept
        self.zero = zero
        self.dispersion = dispersion

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """`sample_weight` holds frequencies, and `exposure` each row's time, area or effort."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=True)
        weights = _per_row(sample_weight)
        if weights is not None and not weights.any():
            raise ValueError("Every sample weight is zero. Give some row a positive weight.")
        penalties: dict[str, Any] = {x: getattr(self, x) or None for x in ("ridge", "lasso")}
        given = self._data(X, y, exposure)
        fit = api.fit(family=self.family, weights=weights, **given, **penalties)
        self.table_, self.status_, self.loglik_ = fit.table(), fit.status, fit.loglik
        # These are finite, with 0 for an aliased term, so that every row can be predicted.
        self._coefficients = fit.model.estimates.coefficients
        self._needs_exposure = exposure is not None
        first = int(self.fit_intercept)
        self.intercept_ = float(self._coefficients[0, 0]) if first else 0.0
        self.coef_ = self._coefficients[0, first : first + X.shape[1]].copy()
        return self

    def predict(self, X: Any, exposure: Any = None) -> np.ndarray:
        """E[y|x], for one unit of exposure unless it is given."""
        return self._evaluate(kernels.mean, X, None, exposure)

    def log_prob(self, X: Any, y: Any, exposure: Any = None) -> np.ndarray:
        """The log-probability of each count."""
        if get_family(self.family).quasi:
            raise ValueError("The quasi-Poisson has no probabilities. Use family='nb1'.")
        self._check_exposure(exposure)
        return self._evaluate(kernels.log_prob, X, y, exposure)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """The share of the Poisson deviance that is explained, as in `PoissonRegressor`."""
        self._check_exposure(exposure)
        mean = np.maximum(self.predict(X, exposure), np.finfo(float).tiny)
        return float(d2_tweedie_score(y, mean, sample_weight=sample_weight, power=1))

    def _data(self, X: Any, y: Any, exposure: Any) -> dict[str, Any]:
        """The keywords of `jaxcount.fit` for these rows."""
        names = list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])]))
        dense = X.toarray() if hasattr(X, "toarray") else X
        design = pd.DataFrame(np.insert(dense, 0, 1, axis=1), columns=["Intercept", *names])
        driven = [part for part in get_family(self.family).parts[1:] if getattr(self, part)]
        return dict.fromkeys(driven, design) | {
            "design": design if self.fit_intercept else design.iloc[:, 1:],
            "counts": np.zeros(len(design)) if y is None else np.ravel(y),
            "exposure": _per_row(exposure),
        }

    def _check_exposure(self, exposure: Any) -> None:
        check_is_fitted(self)
        if self._needs_exposure and exposure is None:
            raise ValueError(
                "This model was fitted with an exposure, so counts can be scored only with "
                "theirs. In a search, route it: set_score_request(exposure=True)."
            )

    def _evaluate(self, quantity: kernels.Quantity, X: Any, y: Any, exposure: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        family = get_family(self.family)
        given = prepare(many=False, **self._data(X, y, exposure)).observations([0])
        at = predictors(for_family(family, given), self._coefficients)
        values = kernels.evaluate(family, quantity, list(at.values()), given.counts)
        # With no exposure the count is 0 for certain, so its mean and log-probability are 0.
        return (values if given.exposure is None else np.where(given.exposure == 0, 0, values))[0]


def _per_row(values: Any) -> np.ndarray | None:
    if values is None or np.isscalar(values):
        return None if values is None else np.array(values, np.float64)
    values = check_array(values, ensure_2d=False, dtype=np.float64)
    if values.ndim != 1:
        raise ValueError(f"Give one weight or exposure a row, not the shape {values.shape}.")
    return values


def log_score(estimator: Any, X: Any, y: Any) -> float:
    """A scorer: the mean log-probability of held-out counts, which tells families apart.

    The estimator is a `CountRegressor`, or a pipeline that ends in one.
    """
    while hasattr(estimator, "steps"):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    return float(estimator.log_prob(X, y).mean())
