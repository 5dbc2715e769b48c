"""Bootstrap intervals and likelihood-ratio tests. All replicates are one batch of the engine."""

from collections.abc import Callable, Iterator, Mapping, Sized
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxcount.batch.runner import gather
from jaxcount.core.estimate import estimate
from jaxcount.core.likelihood import for_family, part_slices, predictors
from jaxcount.core.status import Status
from jaxcount.inference.fitted import null_vectors, totals_by, weights_of
from jaxcount.inference.likelihood_ratio import in_order, twice_the_gain, warn_if_robust
from jaxcount.inference.model import Model, check_level, check_whole
from jaxcount.inference.refitting import refit, subset, without_columns
from jaxcount.inference.sampling import generator, sample
from jaxcount.observations import Observations

_MOST_REPLICATES = 1_000_000
_MOST_HELD = 2**23  # replicated estimates at a time
_MOST_SIMULATED = 10_000_000  # observations that one dataset's weights may stand for


class _Replicates(NamedTuple):
    """Some of a model's datasets, `n` times each, as the batch layer's `Datasets`."""

    model: Model
    datasets: np.ndarray
    n: int
    sizes: np.ndarray

    @property
    def terms(self) -> Mapping[str, Sized]:
        return self.model.problem.terms

    def effort(self) -> np.ndarray:
        return self.sizes

    def owners(self, replicates: np.ndarray) -> np.ndarray:
        return self.datasets[replicates // self.n]

    def observations(self, datasets: np.ndarray) -> Observations:
        return _copies(self.model, self.owners(datasets))


def _copies(model: Model, owners: np.ndarray) -> Observations:
    distinct, members = np.unique(owners, return_inverse=True)
    observations = for_family(model.family, model.problem.observations(distinct))
    return subset(without_columns(observations, model.estimates.aliased[distinct]), members)


def _replicate(
    model: Model,
    work: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    n: int,
    seed: int,
    parametric: bool,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of the usable datasets, each with the (datasets, n, ...) results of `work`."""
    check_whole("n", n, 2, _MOST_REPLICATES)
    sizes, usable, n = model.problem.sizes, np.flatnonzero(model.usable), int(n)
    if parametric:
        if model.estimates.nobs.max() > max(_MOST_SIMULATED, sizes.max()):
            raise ValueError(
                f"The weights stand for over {_MOST_SIMULATED:,} observations, too many to "
                "simulate one by one. At that size, use the large-sample results."
            )
        sizes = np.maximum(sizes, model.estimates.nobs.astype(int))
    step = max(_MOST_HELD // (n * len(model.labels)), 1)
    for first in range(0, len(usable), step):
        datasets = usable[first : first + step]
        source = _Replicates(model, datasets, n, np.repeat(sizes[datasets], n))

        def on_chunk(chunk: np.ndarray, source: _Replicates = source) -> np.ndarray:
            random = generator(seed, source.datasets[0] * n + chunk)
            with np.errstate(all="ignore"):
                return work(source.owners(chunk), random)

        results = gather(on_chunk, source, len(model.labels), "bootstrap")
        yield datasets, results.reshape(len(datasets), n, *results.shape[1:])


def interval_table(model: Model, n: int, seed: int, level: float, parametric: bool) -> pd.DataFrame:
    """Percentile intervals. A replicate without an estimate of a coefficient is left out of it."""
    check_level(level)
    model.require_maximum("The bootstrap")
    if parametric:
        model.require_distribution("The parametric bootstrap")
        warn_if_robust(model, "The parametric bootstrap")

    def work(owners: np.ndarray, random: np.random.Generator) -> np.ndarray:
        start = model.estimates.coefficients[owners]
        if parametric:
            copies = _simulated(model, owners, random)
        else:
            copies = _resampled(_copies(model, owners), random)
        # From a limit the way back is hard to see, so those replicates get a full search.
        found = refit(model.family, copies, start, model.estimates.flat[owners].any(axis=1))
        lost = (found.status >= Status.NO_INFORMATION)[:, None]
        if (found.aliased != model.estimates.aliased[owners]).any():
            lost = lost | _confounded(copies, found.aliased)
        return np.where(lost, np.nan, found.coefficients + found.limit)

    names = ("std_error", "conf_low", "conf_high")
    columns = {name: np.full(model.estimate.shape, np.nan) for name in names}
    kept = np.zeros(model.estimate.shape, int)
    for datasets, draws in _replicate(model, work, n, seed, parametric):
        kept[datasets], *found = _summarise(draws, level)
        for name, values in zip(names, found, strict=True):
            columns[name][datasets] = values
    trusted = (kept >= n / 2) & np.isfinite(model.estimate)
    columns = {name: np.where(trusted, values, np.nan) for name, values in columns.items()}
    return model.frame(model.keys, {"estimate": model.estimate, **columns, "replicates": kept})


def _summarise(draws: np.ndarray, level: float) -> list[np.ndarray]:
    """The number, spread and percentiles of (B, n, P) draws, which may be infinite or NaN."""
    known = ~np.isnan(draws)
    kept, ordered = known.sum(axis=1), np.sort(draws, axis=1)
    rank = np.maximum(np.floor((kept + 1) * (1 - level) / 2 + 1e-9), 1).astype(int)
    ends = [np.take_along_axis(ordered, at[:, None], 1)[:, 0] for at in (rank - 1, kept - rank)]
    with np.errstate(all="ignore"):
        centre = draws.sum(axis=1, where=known) / kept
        squares = ((draws - centre[:, None]) ** 2).sum(axis=1, where=known)
        return [kept, np.sqrt(squares / (kept - 1)), *ends]


def _confounded(observations: Observations, aliased: np.ndarray) -> np.ndarray:
    """(B, P): the coefficients that stand in for an aliased one, as if a reference is not drawn."""
    pieces = []
    for part, place in part_slices(observations).items():
        null, scale = null_vectors(observations, part)
        sizes = np.abs(null) * scale[..., None] * aliased[:, None, place]
        pieces.append((sizes > 1e-8 * sizes.max(axis=1, keepdims=True)).any(axis=2))
    return np.concatenate(pieces, axis=1)


def _resampled(observations: Observations, random: np.random.Generator) -> Observations:
    """Observations, or whole clusters, drawn with replacement: new weights on the same rows."""
    weights = np.broadcast_to(weights_of(observations), observations.counts.shape)
    codes = observations.cluster
    units = weights if codes is None else (totals_by(codes, weights) > 0).astype(float)
    total = units.sum(axis=1, keepdims=True)
    draws = np.maximum(np.round(total), 1)
    drawn = random.multinomial(draws[:, 0].astype(int), units / total) * (units > 0) * total / draws
    if codes is not None:
        drawn = weights * np.take_along_axis(drawn, np.broadcast_to(codes, weights.shape), axis=1)
    return observations._replace(weights=drawn)


def _one_row_each(observations: Observations) -> Observations:
    """Each row as often as its weight says, since each observation needs its own draw."""
    weights = observations.weights
    if weights is None or np.isin(weights, (0, 1)).all():
        return observations
    if (weights % 1).any():
        raise ValueError(
            "Simulating needs weights that are whole numbers of observations. Resample instead, "
            "with bootstrap(parametric=False)."
        )
    real = np.arange(weights.sum(axis=1).max()) < weights.sum(axis=1, keepdims=True)
    index = np.zeros(real.shape, int)
    index[real] = np.repeat(np.indices(weights.shape)[1].ravel(), weights.ravel().astype(int))

    def repeated(array: np.ndarray) -> np.ndarray:
        return array if array.shape[1] == 1 else array[np.arange(len(array))[:, None], index]

    copied = jax.tree.map(repeated, observations)
    counts = np.broadcast_to(copied.counts, (len(copied.counts), real.shape[1]))
    return copied._replace(counts=counts, weights=real.astype(float))


def _simulated(model: Model, owners: np.ndarray, random: np.random.Generator) -> Observations:
    distinct, members = np.unique(owners, return_inverse=True)
    originals = _one_row_each(_copies(model, distinct))
    at = list(predictors(originals, model.estimates.coefficients[distinct]).values())
    observations = subset(originals, members)
    used = weights_of(observations) > 0
    counts = np.where(used, sample(model.family, at, members, used.shape[1], random), 1)
    if observations.censored is None:
        return observations._replace(counts=counts)
    seen, censored = observations.counts, observations.censored
    bound = np.where(censored & used, seen, np.inf).min(axis=1, keepdims=True)
    if (used & np.where(censored, seen > bound, seen >= bound)).any():
        raise ValueError(
            "Simulating censored counts needs one bound for all rows, and these were censored at "
            "several. Resample instead, with bootstrap(parametric=False)."
        )
    return observations._replace(counts=np.minimum(counts, bound), censored=counts >= bound)


def lr_test(first: Model, second: Model, n: int, seed: int) -> pd.DataFrame:
    """The share of datasets simulated from the null whose statistic is as large as the real one."""
    what = "A bootstrap likelihood-ratio test"
    null, alternative, nested = in_order(first, second, what)
    null.require_distribution(what)
    warn_if_robust(alternative, what)

    def work(owners: np.ndarray, random: np.random.Generator) -> np.ndarray:
        small = _simulated(null, owners, random)
        large = _one_row_each(_copies(alternative, owners))
        large = large._replace(counts=small.counts, censored=small.censored)
        fits = estimate(null.family, small), estimate(alternative.family, large)
        return twice_the_gain(
            *(np.where(fit.status < Status.NO_INFORMATION, fit.loglik, np.nan) for fit in fits)
        )

    statistic = twice_the_gain(null.loglik, alternative.loglik)
    statistic[~(nested & null.usable & alternative.usable)] = np.nan
    kept, as_large = np.zeros((2, len(null)), int)
    for datasets, draws in _replicate(null, work, n, seed, parametric=True):
        kept[datasets] = (~np.isnan(draws)).sum(axis=1)
        as_large[datasets] = (draws >= statistic[datasets, None] - 1e-6).sum(axis=1)
    p_value = np.where((kept >= n / 2) & ~np.isnan(statistic), (1 + as_large) / (1 + kept), np.nan)
    keys = {"null": [null.family.name], "alternative": [alternative.family.name]}
    return alternative.frame(keys, {"statistic": statistic, "p_value": p_value, "replicates": kept})
