"""Whether one model is a special case of another, judged on their families, designs and offsets."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from jaxcount.batch.runner import gather
from jaxcount.core.conditioning import condition
from jaxcount.core.design import linear, project
from jaxcount.core.factor import solve
from jaxcount.core.likelihood import for_family
from jaxcount.families import GNB_FAMILY, NB1_FAMILY, NB2_FAMILY, POISSON, Family
from jaxcount.inference.fitted import weights_of
from jaxcount.inference.kernels import scores
from jaxcount.inference.model import Model

Predictors = Mapping[str, np.ndarray]

_IN_SPAN = 1e-8


class Embedding(NamedTuple):
    """How a larger family gives a smaller one's distributions."""

    predictors: Callable[[Predictors], Predictors]  # the larger's, from the smaller's
    vanishing: tuple[str, ...] = ()  # the parts left over, which go to minus infinity


@cache
def embedding(null: Family, alternative: Family) -> Embedding | None:
    if alternative is GNB_FAMILY and null in _IN_GNB:
        return _IN_GNB[null]
    if null is not alternative and null.name not in alternative.contains:
        return None
    extra = [part for part in alternative.parts if part not in null.parts]
    if "dispersion" in extra and _is_neutral_at_zero(null, alternative):
        zero = {"dispersion": np.zeros((1, 1))}
        return Embedding(lambda at: {**at, **zero}, tuple(extra[:-1]))
    return Embedding(dict, tuple(extra))


def _is_neutral_at_zero(null: Family, alternative: Family) -> bool:
    """Whether a dispersion predictor of 0, and not a limit, gives the smaller family."""
    at = {"count": 1.0, "zero": -40.0, "dispersion": 0.0}
    log_probs = [
        scores(family, [np.array([at[part]]) for part in family.parts], np.arange(1.0, 5))[0]
        for family in (null, alternative)
    ]
    return np.allclose(log_probs[0], log_probs[1])


def _nb_in_gnb(log_mu: np.ndarray, log_alpha: np.ndarray) -> Predictors:
    """lambda0 = a b and lambda1 = a (b + 1), where the size b is 1 / alpha."""
    log_a = np.log(np.logaddexp(0, log_mu + log_alpha))
    count = log_a + np.logaddexp(0, -log_alpha)
    return {"count": count, "zero": log_alpha - log_a, "dispersion": log_a}


_IN_GNB = {
    POISSON: Embedding(lambda at: {"count": at["count"], "zero": -at["count"]}, ("dispersion",)),
    NB2_FAMILY: Embedding(lambda at: _nb_in_gnb(at["count"], at["dispersion"])),
    NB1_FAMILY: Embedding(lambda at: _nb_in_gnb(at["count"], at["dispersion"] - at["count"])),
}


def is_nested(null: Model, alternative: Model) -> np.ndarray:
    """(N,): whether `alternative` can give every distribution that `null` can, and has more.

    It can if it reaches the predictors that arbitrary coefficients of `null` ask of it.
    """
    way = embedding(null.family, alternative.family)
    if way is None:
        return np.zeros(len(null), bool)

    def work(datasets: np.ndarray) -> np.ndarray:
        small, large = (
            for_family(model.family, model.problem.observations(datasets))
            for model in (null, alternative)
        )
        weights, random, at = weights_of(small), np.random.default_rng(0), {}
        for part, design in small.designs.items():
            working, conditioned = condition(design, weights)
            sizes = np.where(conditioned.scale > 0, conditioned.scale, 1).T
            coefficients = (
                random.uniform(0.5, 1.5, design.shape[2]) / design.shape[2] ** 0.5 / sizes
            )
            at[part] = linear(working, coefficients) + small.offsets.get(part, 0)
        asked = {part: x - large.offsets.get(part, 0) for part, x in way.predictors(at).items()}
        asked |= dict.fromkeys(way.vanishing, np.ones((1, 1)))
        reached = np.ones(len(datasets), bool)
        for part, target in asked.items():
            reached &= _in_span(large.designs[part], weights, target)
        return reached

    with np.errstate(all="ignore"):
        return gather(work, alternative.problem) & (alternative.n_params > null.n_params)


def _in_span(design: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
    working, conditioned = condition(design, weights)
    left = target = np.where(weights > 0, target, 0)
    for _ in range(2):  # the second round removes the first one's rounding
        fit = linear(working, solve(conditioned.gram, project(working, weights * left).T).T)
        left = np.where(weights > 0, left - fit, 0)
    return np.abs(left).max(axis=1) <= _IN_SPAN * (1 + np.abs(target).max(axis=1))
