"""The fitted distribution of each row, and results laid out in the order of the input's rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from jaxcount.batch.runner import gather, run_chunks
from jaxcount.core.conditioning import condition
from jaxcount.core.design import linear, pick, project
from jaxcount.core.diagnosis import is_unidentified
from jaxcount.core.factor import product
from jaxcount.core.likelihood import for_family, part_slices, predictors
from jaxcount.families import Family
from jaxcount.inference import kernels
from jaxcount.inference.model import Model
from jaxcount.observations import Array, Observations

T = TypeVar("T")

_VAST = 1e3  # a flat row of the covariance root moves a predictor by about this much or more
_UNMOVED = 1e-3
_OUTSIDE_SPAN = 1e-8


class Fitted(NamedTuple):
    """R rows of B datasets. As in `Observations`, an axis of length 1 is shared."""

    family: Family
    datasets: np.ndarray  # (B,) positions in the model
    observations: Observations  # the family's parts, with exposure among the offsets
    exposure: np.ndarray  # (B, R)
    predictors: list[np.ndarray]  # (B, R) for each part, NaN where the fit does not determine it
    root: np.ndarray  # (B, P, P)
    flat: np.ndarray  # (B, P)

    @property
    def counts(self) -> np.ndarray:
        return self.observations.counts

    @property
    def weights(self) -> np.ndarray:
        return np.broadcast_to(weights_of(self.observations), self.counts.shape)

    @property
    def censored(self) -> np.ndarray:
        censored = self.observations.censored
        return np.broadcast_to(False if censored is None else censored, self.counts.shape)

    def evaluate(self, quantity: kernels.Quantity, at: Array = 0.0) -> np.ndarray:
        return kernels.evaluate(self.family, quantity, self.predictors, at)

    def scores(self) -> list[np.ndarray]:
        """Each row's log-likelihood, then its slope by each predictor."""
        return kernels.scores(self.family, self.predictors, self.counts, self.observations.censored)

    def weighted(self, values: Array) -> np.ndarray:
        """`values` times the weights, and 0 on the rows that are not in use."""
        return np.where(self.weights > 0, values, 0) * self.weights

    def total(self, values: Array) -> np.ndarray:
        """(B,) sums over the observations."""
        return self.weighted(values).sum(axis=1)

    def gradient(self, slopes: Sequence[np.ndarray]) -> np.ndarray:
        """(B, P): the gradient of a `total`, from each row's slopes by the predictors."""
        designs = self.observations.designs.values()
        pieces = zip(designs, map(self.weighted, slopes), strict=True)
        return np.concatenate([project(design, slope) for design, slope in pieces], axis=1)

    def whitened(self) -> list[np.ndarray]:
        """(B, R, P) for each part: its predictor's change along each row of `root`."""
        return [
            self.observations.designs[part] @ self.root[:, :, place].mT
            for part, place in part_slices(self.observations).items()
        ]

    def spread(self, slopes: Sequence[np.ndarray]) -> np.ndarray:
        """(B, R, P): a quantity's change along each row of `root`, from its slopes."""
        pieces = zip(slopes, self.whitened(), strict=True)
        return np.asarray(sum(slope[..., None] * moves for slope, moves in pieces))


def weights_of(observations: Observations) -> np.ndarray:
    """(B or 1, R), never None."""
    weights = observations.weights
    return np.ones((1, observations.counts.shape[1])) if weights is None else weights


def totals_by(codes: np.ndarray, values: np.ndarray, size: int | None = None) -> np.ndarray:
    """(B, size) sums of (B, R) values over the rows that share each code."""
    size = size or int(codes.max()) + 1
    places = codes + size * np.arange(len(values))[:, None]
    return np.bincount(places.ravel(), values.ravel(), size * len(values)).reshape(-1, size)


def std_error_of(spread: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """(B, K) from a (B, K, P) spread; NaN where the data do not tie the quantity down."""
    spread, flat = np.moveaxis(spread, 2, 0), flat.T[..., None]
    std_error = np.sqrt(np.where(flat, 0, spread**2).sum(axis=0))
    return np.where(is_unidentified(spread, flat), np.nan, std_error)


def fitted(model: Model, datasets: np.ndarray, given: Observations | None = None) -> Fitted:
    """Some datasets' own rows, or the `given` ones, under their estimates."""
    family, estimates = model.family, model.estimates
    new = given is not None
    given = model.problem.observations(datasets) if given is None else given
    observations = for_family(family, given)
    at = predictors(observations, estimates.coefficients[datasets])
    unknown = ~model.usable[datasets, None]
    if estimates.aliased[datasets].any() and (new or observations.weights is not None):
        own = for_family(family, model.problem.observations(datasets)) if new else observations
        unknown = unknown | _outside_span(own, observations, estimates.aliased[datasets])
    return Fitted(
        family,
        datasets,
        observations,
        np.ones((1, 1)) if given.exposure is None else given.exposure,
        [np.where(unknown, np.nan, at[part]) if unknown.any() else at[part] for part in at],
        estimates.root[datasets],
        estimates.flat[datasets],
    )


def determined(rows: Fitted, moment: kernels.Quantity = kernels.mean) -> Fitted:
    """`rows`, with NaN predictors where equally good fits differ in this moment.

    One step along an arbitrary mix of the flat directions tells: a row that has reached its limit,
    such as a mean of 0, stays there.
    """
    loose = np.flatnonzero(rows.flat.any(axis=1))
    if not len(loose):
        return rows
    mix = np.random.default_rng(0).uniform(0.5, 1.5, rows.flat.shape[1]) * rows.flat[loose]
    direction = np.einsum("nj,njp->np", mix, np.nan_to_num(rows.root[loose]))
    moves = [
        linear(pick(rows.observations.designs[part], loose), direction[:, place])
        for part, place in part_slices(rows.observations).items()
    ]
    length = np.maximum(np.abs(np.broadcast_arrays(*moves)).max(axis=0), _VAST)
    here = [predictor[loose] for predictor in rows.predictors]
    there = [predictor + move / length for predictor, move in zip(here, moves, strict=True)]
    before, after = (kernels.evaluate(rows.family, moment, at) for at in (here, there))
    moved = np.zeros((len(rows.flat), before.shape[1]), bool)
    moved[loose] = np.abs(after - before) > _UNMOVED * (1 + before)
    if not moved.any():
        return rows
    return rows._replace(predictors=[np.where(moved, np.nan, at) for at in rows.predictors])


def null_vectors(observations: Observations, part: str) -> tuple[np.ndarray, np.ndarray]:
    """(B, p, p), whose column j changes no predictor if j is aliased; and the columns' sizes."""
    conditioned = condition(observations.designs[part], weights_of(observations))[1]
    return product(conditioned.gram.directions, conditioned.basis).T, conditioned.user_scale.T


def _outside_span(own: Observations, asked: Observations, aliased: np.ndarray) -> np.ndarray:
    """(B, R): the asked rows whose predictors would change with an aliased coefficient."""
    outside = np.zeros((len(aliased), 1), bool)
    for part, place in part_slices(own).items():
        if aliased[:, place].any():
            (null, scale), design = null_vectors(own, part), asked.designs[part]
            size = np.maximum(np.abs(design), scale[:, None]) @ np.abs(null)
            leaves = np.abs(design @ null) > _OUTSIDE_SPAN * size
            outside = outside | (leaves & aliased[:, None, place]).any(axis=2)
    return outside


def by_dataset(model: Model, work: Callable[[Fitted], T], depth: int = 1) -> T:
    """`work` on all the fitted rows, as arrays with a row for each dataset."""

    def on_chunk(datasets: np.ndarray) -> T:
        with np.errstate(all="ignore"):  # rows without an estimate run through as NaN
            return work(fitted(model, datasets))

    return gather(on_chunk, model.problem, _depth(model, depth))


def _depth(model: Model, depth: int) -> int:
    """The values held for each row, counting those that the check for aliased terms needs."""
    return max(depth, len(model.labels) if model.estimates.aliased.any() else 1)


def by_row(
    model: Model,
    work: Callable[[Fitted], Sequence[np.ndarray]],
    new_data: Any = None,
    depth: int = 1,
    mean_only: bool = False,
    **given: Any,
) -> np.ndarray:
    """The K (B, R) arrays of `work`, in the order of the input's rows or those of `new_data`.

    The shape is (K, rows), or (K, rows, datasets) where every dataset has every row.
    """
    problem, new, depth = model.problem, None, _depth(model, depth)
    if new_data is not None:
        new = problem.read_new_data(new_data, parts=model.family.parts, **given)
        asked = new.n_rows if new.runs is None else new.runs[2]
        depth *= max(int(np.ceil(asked / np.maximum(problem.sizes, 1)).max()), 1)
    elif named := [name for name, value in given.items() if value is not None]:
        raise ValueError(f"{named[0]}= describes new rows. Give new_data too, or leave it out.")
    wide = problem.many and (not problem.grouped if new is None else new.runs is None)
    alone = new is None and problem.grouped and not problem.many  # one group of a long table
    n_rows = new.n_rows if new else int(problem.sizes[0]) if alone else problem.n_rows
    gaps = new is None and any(cells.gaps for cells in problem.cells.values())

    def on_chunk(datasets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if new is None:
            observations, places = None, problem.rows(datasets)
        else:
            observations, places = problem.new_observations(new, datasets)
        with np.errstate(all="ignore"):
            rows = determined(fitted(model, datasets, observations))
            if new is not None and not mean_only:  # a dispersion may be open outside the data
                rows = determined(rows, kernels.variance)
            values = np.array([np.broadcast_to(value, rows.counts.shape) for value in work(rows)])
        if gaps:  # a missing cell has weight 0 and made-up values
            values[:, (rows.weights == 0) & (rows.exposure != 0)] = np.nan
        return values, np.where(alone & (places >= 0), np.arange(places.shape[1]), places)

    whole = None
    for datasets, (values, places) in run_chunks(on_chunk, problem, depth):
        if whole is None:
            whole = np.full((len(values), n_rows, *([len(model)] if wide else [])), np.nan)
        if wide:
            whole[:, places[0][:, None], datasets] = values.mT
        else:
            whole[:, places[places >= 0]] = values[:, places >= 0]
    assert whole is not None
    return whole


def row_table(model: Model, names: Sequence[str], values: np.ndarray) -> pd.DataFrame:
    """The result of `by_row` as a frame, with `dataset` and `row` where datasets share the rows."""
    if values.ndim == 2:
        return pd.DataFrame(dict(zip(names, values, strict=True)))
    columns = dict(zip(names, values.mT, strict=True))
    return model.frame({"row": range(values.shape[1])}, columns).astype({"row": int})
