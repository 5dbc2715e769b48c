"""Tails, moments and draws found from a log-probability alone."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxcount.special.elementary import Pair
from jaxcount.special.summation import (
    LogTerm,
    Rule,
    complete_tails,
    count_nodes,
    find_window,
    interpolated,
    log_weighted_sum,
    node_sum,
)
from jaxcount.special.variates import from_log_prob

_SMOOTH_RULE, _CAUTIOUS_RULE = Rule(end=32, middle=96), Rule(end=128, middle=128)


class Summand(NamedTuple):
    """A log-probability to be summed, with what is known about it.

    `bound` has the parameters' shape, and no mass lies above it. A `smooth` function takes
    fractional counts, and has one peak apart from 0; its sums are divided by their total. Any
    other is called at whole counts only, and gives NaN unless its total comes out as 1.
    """

    log_prob: LogTerm
    bound: Array
    smooth: bool


class _Terms(NamedTuple):
    counts: Array
    weights: Array
    log_probs: Array


def _terms(summand: Summand, first: Array, last: Array) -> _Terms:
    """The sum from `first` to `last`. Count 0 stands apart, since it is often a peak of its own."""
    rule = _SMOOTH_RULE if summand.smooth else _CAUTIOUS_RULE
    window = find_window(summand.log_prob, jnp.maximum(first, 1.0), jnp.maximum(last, 1.0))
    counts, weights = count_nodes(*window, rule)
    zero = jnp.zeros_like(counts[:1])
    with_zero = jnp.concatenate([zero, counts])
    if summand.smooth:
        log_probs = summand.log_prob(with_zero)
    else:
        positive = interpolated(summand.log_prob, counts, rule)
        log_probs = jnp.concatenate([summand.log_prob(zero), positive])
    return _Terms(
        with_zero, jnp.concatenate([zero + (first == 0), weights * (last > 0)]), log_probs
    )


def _whole(summand: Summand) -> tuple[Array, Array, Array]:
    """The nodes of the whole support, their shares, and the log of what to divide sums by."""
    counts, weights, log_probs = _terms(summand, jnp.zeros_like(summand.bound), summand.bound)
    log_total = log_weighted_sum(log_probs, weights)
    if not summand.smooth:
        tolerance = jnp.finfo(counts.dtype).eps ** 0.4
        log_total += jnp.where(jnp.abs(log_total) < tolerance, 0.0, jnp.nan)
    return counts, weights * jnp.exp(log_probs - log_total), log_total


def log_tails(summand: Summand, n: Array) -> Pair:
    """log P(Y < n) and log P(Y >= n) for n >= 1. The smaller is summed; the other is the rest."""
    counts, shares, log_total = _whole(summand)
    middle = (jnp.cumsum(lax.stop_gradient(shares), axis=0) >= 0.5).argmax(0)
    lower = n <= jnp.take_along_axis(counts, middle[None], 0)[0]
    last = jnp.where(lower, n - 1, jnp.maximum(summand.bound, 2 * n))
    _, weights, log_probs = _terms(summand, jnp.where(lower, 0.0, n), last)
    return complete_tails(log_weighted_sum(log_probs, weights) - log_total, lower)


def moments(summand: Summand) -> Pair:
    """The mean and variance; NaN where the tail is too heavy for the sum to settle."""
    counts, shares, _ = _whole(summand)
    mean = node_sum(shares * counts)
    variance = node_sum(shares * (counts - mean) ** 2)
    last = counts[-1]
    beyond = jnp.where(last < summand.bound, 0.0, shares[-1] * last * last)

    def settled(moment: Array, remainder: Array) -> Array:
        return moment + jnp.where(remainder <= 1e-6 * moment, 0.0, jnp.nan)

    return settled(mean, beyond), settled(variance, beyond * last)


def draw(summand: Summand, key: Array, shape: tuple[int, ...]) -> Array:
    """Draws of the given shape, to which the parameters broadcast."""
    window = find_window(summand.log_prob, jnp.ones_like(summand.bound), summand.bound)
    drawn = from_log_prob(key, summand.log_prob, *window, shape)
    return drawn if summand.smooth else jnp.where(jnp.isnan(_whole(summand)[2]), jnp.nan, drawn)
