"""How many standard errors a Wald interval reaches to either side.

A fitted dispersion is uncertain, and too small by about (n - p) / n, so normal intervals cover too
seldom. The reach used instead is the one that is exact in a normal linear model fitted by maximum
likelihood: Student's quantile on n - p degrees of freedom, times sqrt(n / (n - p)).
"""

import numpy as np
from scipy import special

from jaxcount.batch.runner import gather
from jaxcount.core.likelihood import for_family
from jaxcount.inference.fitted import totals_by, weights_of
from jaxcount.inference.model import Model, check_level


def normal_reach(level: float) -> float:
    check_level(level)
    return float(special.ndtri(0.5 + level / 2))


def is_widened(model: Model) -> bool:
    return "dispersion" in model.family.parts or model.cov in ("hc0", "cluster")


def reach(model: Model, level: float, multiples: np.ndarray | None = None) -> np.ndarray:
    """(N, 1), or (N, K) for the combinations of coefficients with these (K, P) `multiples`."""
    normal, parts = normal_reach(level), np.array(model.keys["part"])
    if not is_widened(model):
        return np.full((len(model), 1), normal)
    if model.cov == "cluster":
        return _student(count_units(model, clusters=True) - 1, level)

    def for_part(part: str, size: np.ndarray) -> np.ndarray:
        spent = (~model.estimates.aliased[:, parts == part]).sum(axis=1)
        df = np.maximum(size - spent, 1)
        return _student(df, level) * np.sqrt(1 + spent / df)[:, None]

    if "zero" not in parts:
        return for_part("count", model.estimates.nobs)
    # Where zeros have a part of their own, only the positive counts tell of the others.
    general = for_part("count", count_units(model, clusters=False))
    if multiples is None:
        return general
    mixed = multiples[:, parts != "zero"].any(axis=1)
    return np.where(mixed, general, for_part("zero", model.estimates.nobs))


def _student(df: np.ndarray, level: float) -> np.ndarray:
    distinct, which = np.unique(df, return_inverse=True)  # each takes a root search
    return special.stdtrit(distinct, 0.5 + level / 2)[which, None]


def count_units(model: Model, clusters: bool) -> np.ndarray:
    """(N,): the clusters in use, or else the positive observations."""

    def work(datasets: np.ndarray) -> np.ndarray:
        observations = for_family(model.family, model.problem.observations(datasets))
        weights = np.broadcast_to(weights_of(observations), observations.counts.shape)
        if clusters:
            return (totals_by(np.asarray(observations.cluster), weights) > 0).sum(axis=1)
        return (weights * (observations.counts > 0)).sum(axis=1)

    return gather(work, model.problem)
