"""Dispersions for datasets with few samples: Cox-Reid estimates, their trend, and shrinkage.

Maximum likelihood takes the fitted means as known, and so understates a dispersion. Cox and Reid
(1987) subtract half the log-determinant of the means' information from the profile likelihood.
The trend maximises the average of that over datasets of like abundance, and a shrunk estimate a
dataset's own plus a multiple of that average (McCarthy, Chen and Smyth 2012).
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.batch.runner import gather
from jaxcount.core.estimate import estimate
from jaxcount.core.status import Status
from jaxcount.families import Family
from jaxcount.inference.model import Model
from jaxcount.inference.refitting import subset
from jaxcount.inference.screening.information import CountDesign, count_rows
from jaxcount.inference.screening.moderation import moderate
from jaxcount.inference.screening.restricted import (
    Restricted,
    fit_restricted,
    has_one_dispersion,
    hold_dispersion,
)
from jaxcount.inference.screening.scale import residual_scale
from jaxcount.inference.screening.smoothing import Smoother, mean_counts, spread_over
from jaxcount.observations import Observations

ESTIMATORS = ("ml", "cox_reid", "trend", "shrunk")

_GRID = np.arange(-6.0, 7)  # round a rough trend, in the dispersion's predictor
_CLOSE = 0.05 * np.arange(-2, 3)
_MOST_IN_TREND = 2_000
_HOPELESS = 12.0  # in log-likelihood below a dataset's best
_FAR = 40.0  # a predictor that is as good as infinite


def dispersion_table(model: Model) -> pd.DataFrame:
    """Each dataset's mean count, and its dispersion by each of `ESTIMATORS`."""
    model.require_maximum("Estimating dispersions")
    dispersions = Dispersions(model)
    columns = {name: np.exp(dispersions.by(name)) for name in ESTIMATORS}
    return model.frame({}, {"status": model.status, "mean": dispersions.mean, **columns})


class Dispersions:
    """Estimates of each dataset's dispersion intercept, made when they are first asked for."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.mean = mean_counts(model)
        self.abundance = np.log(np.where(model.usable, self.mean, 1))

    def by(self, estimator: str) -> np.ndarray:
        """(N,) on the predictor's scale, and NaN for failed fits."""
        model = self.model
        _require_one_dispersion(model)
        if not model.usable.any():
            return np.full(len(model), np.nan)
        return np.where(model.usable, getattr(self, f"_{estimator}"), np.nan)

    def to_hold(self, choice: Any) -> np.ndarray | None:
        """(N,) finite predictors for an estimator's name or for numbers. "ml" holds nothing."""
        if isinstance(choice, str) and choice in ESTIMATORS:
            values = None if choice == "ml" else self.by(choice)
        else:
            _require_one_dispersion(self.model)
            with np.errstate(divide="ignore"):
                values = np.log(_read_numbers(self.model, choice))
        return None if values is None else np.clip(np.nan_to_num(values), -_FAR, _FAR)

    @property
    def _ml(self) -> np.ndarray:
        return self.model.estimate[:, -1]

    @cached_property
    def _rough(self) -> np.ndarray:
        """The trend of the estimates that are finite."""
        finite = self.model.usable & np.isfinite(self._ml)
        if not finite.any():
            return -np.logaddexp(0, self.abundance)
        used = spread_over(self.abundance, finite, 10 * _MOST_IN_TREND)
        smoother = Smoother(self.abundance[used])
        return smoother.at(self.abundance, smoother.lines(self._ml[used]))

    @cached_property
    def _shared(self) -> tuple[Smoother, np.ndarray]:
        """Local averages of the profiles on `_GRID`."""
        used = spread_over(self.abundance, self.model.usable, _MOST_IN_TREND)
        smoother = Smoother(self.abundance[used])
        return smoother, smoother.averages(
            _profiles(self.model.select(used), self._rough[used], _GRID)
        )

    @cached_property
    def _trend(self) -> np.ndarray:
        smoother, averages = self._shared
        return self._rough + smoother.at(self.abundance, _peak(averages, _GRID))

    @cached_property
    def _own(self) -> np.ndarray:
        return _profiles(self.model, self._rough, _GRID)

    @property
    def _cox_reid(self) -> np.ndarray:
        near = self._rough + _peak(self._own, _GRID)
        # The adjustment raises an estimate, so one that is past the grid starts from where it is.
        outside = np.isin(self._own.argmax(axis=1), (0, len(_GRID) - 1))
        near = np.where(outside & np.isfinite(self._ml), self._ml, near)
        best = near + _peak(_profiles(self.model, near, _CLOSE), _CLOSE)
        rising = np.copysign(np.inf, near - self._rough)
        return np.where(outside & ~np.isfinite(self._ml), rising, best)

    @property
    def _shrunk(self) -> np.ndarray:
        source = Restricted(self.model.problem, self._trend)
        scale = residual_scale(fit_restricted(self.model, source), source)
        prior_df = moderate(scale, self.abundance).prior_df
        smoother, averages = self._shared
        shared = np.stack([smoother.at(self.abundance, column) for column in averages.T], axis=1)
        share = prior_df / np.nan_to_num(self.model.df_residual, nan=1)
        return self._rough + _peak(self._own + share[:, None] * shared, _GRID)


def _require_one_dispersion(model: Model) -> None:
    if not has_one_dispersion(model):
        raise ValueError(
            f"This {model.family.name} model has no single dispersion for each dataset. Fit a "
            "family that has one, such as 'nb2', and give it no dispersion formula."
        )


def _read_numbers(model: Model, given: Any) -> np.ndarray:
    names = model.problem.names
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex):
        given = given.reindex(names)
    values = np.asarray(given)
    if values.dtype.kind not in "fiu" or values.shape not in ((), (len(model),)):
        raise ValueError(
            f"dispersion= takes one of {', '.join(ESTIMATORS)}, a number, or a number for each of "
            f"the {len(model):,} datasets."
        )
    values = np.broadcast_to(values, len(model))
    if (wrong := model.usable & ~(values >= 0)).any():
        raise ValueError(
            f"dispersion= is {values[wrong][0]} for the dataset {names[wrong].tolist()[0]!r}. "
            "Give 0 or more, on the natural scale."
        )
    return np.where(model.usable, values, 1.0)


def _profiles(model: Model, centre: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(N, K) adjusted profile log-likelihoods at `centre + steps`, each with its maximum at 0."""
    middle, asked = len(steps) // 2, centre[:, None] + steps
    held = asked
    if model.family.restraint:
        # Far below the Poisson, counts meet the edge of the support and fits crawl. No maximum is
        # there, as the adjustment only raises an estimate.
        inside = model.estimates.status == Status.OK
        held = np.maximum(asked, np.where(inside, np.minimum(model.estimate[:, -1], 0), 0)[:, None])

    def work(datasets: np.ndarray) -> np.ndarray:
        observations = model.problem.observations(datasets)
        values = np.full((len(datasets), len(steps)), np.nan)
        at = held[datasets]
        values[:, middle], first = _adjusted(model.family, observations, at[:, middle], None)
        for way in (1, -1):
            members, start = np.arange(len(datasets)), first
            for index in range(middle + way, middle + way * (middle + 1), way):
                last = values[:, index - way]
                if abs(index - middle) > 2:
                    # Far down the side of a profile, a straight line is as good as more fits.
                    before, best = values[:, index - 2 * way], np.fmax.reduce(values, axis=1)
                    values[:, index] = 2 * last - before
                    going = ((last > best - _HOPELESS) | (before == best))[members]
                    members, start = members[going], start[going]
                if len(members):
                    some = subset(observations, members)
                    values[members, index], start = _adjusted(
                        model.family, some, at[members, index], start
                    )
        return values

    values = gather(work, model.problem, label="dispersions") - (held - asked)
    # A dispersion under which the counts are impossible, or cannot be fitted, is worse than any.
    known = np.isfinite(values)
    worst = np.min(values, axis=1, keepdims=True, where=known, initial=0)
    values = np.where(known, values, worst - 1)
    return values - values.max(axis=1, keepdims=True)


def _adjusted(
    family: Family, observations: Observations, held: np.ndarray, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The adjusted profile at one dispersion for each dataset, and the coefficients there."""
    observations = hold_dispersion(observations, held)
    fit = estimate(family, observations, start=start)
    with np.errstate(all="ignore"):
        information = count_rows(family, observations, fit.coefficients).information
        value = fit.loglik - CountDesign(family, observations).log_determinant(information) / 2
    return np.where(fit.status < Status.NO_INFORMATION, value, np.nan), fit.coefficients


def _peak(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Where each row of `values` is highest, by a quartic through five of the even `steps`."""
    best = values.argmax(axis=1)
    middle = np.clip(best, 2, len(steps) - 3)
    window = np.arange(-2, 3)
    around = np.take_along_axis(values, middle[:, None] + window, axis=1)
    _, b, c, d, e = np.linalg.inv(np.vander(window, increasing=True)) @ around.T
    low, high = np.maximum(best - middle - 1.0, -2), np.minimum(best - middle + 1.0, 2)
    for _ in range(20):
        x = (low + high) / 2
        rising = b + x * (2 * c + x * (3 * d + x * 4 * e)) > 0
        low, high = np.where(rising, x, low), np.where(rising, high, x)
    return steps[middle] + low * (steps[1] - steps[0])
