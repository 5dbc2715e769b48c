"""Sums over any range of counts on a fixed number of nodes.

A short range is summed term by term. In a long one only the two ends are; the middle is an
integral, joined to the ends by the Euler-Maclaurin formula.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcount.special.elementary import Pair, log, log1mexp, log1p

LogTerm = Callable[[Array], Array]  # counts, with nodes on a new leading axis -> log terms

DROP = 41.0  # a window ends where the log term is this far below its peak
_BERNOULLI = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510])
_SCAN_POINTS = 32
_STENCIL = np.arange(-2.0, 4.0)


class Rule(NamedTuple):
    """How many counts each end has, and how many nodes the middle."""

    end: int
    middle: int


@cache
def gauss_legendre(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [-1, 1]. NumPy's outermost weights are off by 1e-13; these are not."""
    x = np.polynomial.legendre.leggauss(size)[0]
    previous, value = np.ones_like(x), x
    for k in range(2, size + 1):
        previous, value = value, ((2 * k - 1) * x * value - (k - 1) * previous) / k
    gap = (1 - x) * (1 + x)
    slope = size * (previous - x * value) / gap
    # The last factor moves each weight from the rounded node to the true root.
    return x, 2 / (gap * slope * slope) * (1 + 2 * x * value / (slope * gap))


def per_node(values: np.ndarray, like: Array) -> Array:
    """A constant for each node, on a new leading axis."""
    return jnp.asarray(values, like.dtype).reshape(-1, *[1] * like.ndim)


def node_sum(terms: Array) -> Array:
    """The sum over the leading axis, as a product: XLA's CPU reductions are slower."""
    return jnp.tensordot(jnp.ones(len(terms), terms.dtype), terms, 1, precision="highest")


def complete_tails(log_tail: Array, is_lower: Array) -> Pair:
    """The logarithms of the lower and upper tails, from whichever one `log_tail` is."""
    rest = log1mexp(log_tail)
    return jnp.where(is_lower, log_tail, rest), jnp.where(is_lower, rest, log_tail)


@cache
def _end_weights(length: int) -> np.ndarray:
    """Weights of an end whose last 16 counts straddle the start of the integral.

    They hold the midpoint Euler-Maclaurin terms, with central differences for the derivatives.
    """
    powers, distances = np.arange(1.0, 16, 2), np.arange(8) + 0.5
    moments = (1 - 2**-powers) * _BERNOULLI / (powers + 1)
    correction = np.linalg.solve(2 * distances ** powers[:, None], moments)
    return np.concatenate([np.ones(length - 16), 1 - correction[::-1], correction])


def count_nodes(first: Array, last: Array, rule: Rule) -> Pair:
    """Nodes and weights for the sum from `first` to `last`: `rule.end`, the middle, `rule.end`.

    The middle of a long range has fractional nodes, spaced evenly in log(count).
    """
    size = 2 * rule.end + rule.middle
    u, weights = (per_node(x, first) for x in gauss_legendre(rule.middle))
    inset = rule.end - 8.5
    start = first + inset
    half = log1p(jnp.maximum(last - inset - start, 0.0) / start) / 2
    middle = start + start * jnp.expm1(half * (u + 1))
    steps = per_node(np.arange(rule.end), first)
    ends = jnp.broadcast_to(per_node(_end_weights(rule.end), first), (rule.end, *first.shape))
    long_nodes = jnp.concatenate([first + steps, middle, last - steps[::-1]])
    long_weights = jnp.concatenate([ends, half * weights * middle, ends[::-1]])
    every, short = first + per_node(np.arange(size), first), last - first < size
    return (
        jnp.where(short, jnp.minimum(every, last), long_nodes),
        jnp.where(short, (every <= last).astype(first.dtype), long_weights),
    )


def graded(first: Array, last: Array, points: int) -> Array:
    """`points` whole counts from `first` >= 1 to `last`, spaced evenly in log(count)."""
    share = per_node(np.linspace(0, 1, points), first)
    inner = jnp.round(first + first * jnp.expm1(share * log1p((last - first) / first)))
    return jnp.where(share == 1, last, jnp.minimum(inner, last))


def find_window(log_term: LogTerm, first: Array, last: Array) -> Pair:
    """The part of a range, `first` >= 1, that matters to a sum and its first two moments.

    Scans a grid and zooms in on the points that stand near the top, until that gains little.
    """

    def zoom(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        first, last, moving = state
        grid = graded(first, last, _SCAN_POINTS)
        heights = lax.stop_gradient(log_term(grid))
        heights = jnp.where(jnp.isnan(heights), -jnp.inf, heights)
        weighted = heights + 3 * log(grid)
        high = (heights - heights.max(0) >= -DROP) | (weighted - weighted.max(0) >= -DROP)
        lowest, highest = jnp.where(high, grid, last).min(0), jnp.where(high, grid, first).max(0)
        lowest = jnp.minimum(lowest, highest)
        left = jnp.where(grid < lowest, grid + 1, first).max(0)
        right = jnp.where(grid > highest, grid - 1, last).min(0)
        left, right = jnp.where(moving, left, first), jnp.where(moving, right, last)
        return left, right, right - left < 0.9 * (last - first)

    start = (*lax.stop_gradient((first, last)), jnp.ones(first.shape, bool))
    return lax.while_loop(lambda state: state[2].any(), zoom, start)[:2]


def interpolated(log_term: LogTerm, nodes: Array, rule: Rule) -> Array:
    """`log_term` at `count_nodes`, for a function that is defined at whole counts only."""
    head, middle, tail = jnp.split(nodes, [rule.end, rule.end + rule.middle])
    whole = jnp.floor(middle)
    around = [jnp.clip(whole + step, nodes[0], nodes[-1]) for step in _STENCIL.tolist()]
    counts = jnp.concatenate([head, *around, tail])
    # Counts outside the support are swapped out, because their derivatives may be NaN.
    probe = lax.stop_gradient(log_term(counts))
    inside = probe > -jnp.inf
    best = jnp.take_along_axis(counts, jnp.where(inside, probe, -jnp.inf).argmax(0)[None], 0)
    floor = -(jnp.finfo(nodes.dtype).max ** 0.5)
    values = jnp.where(inside, log_term(jnp.where(inside, counts, best)), floor)
    stencil = values[rule.end : -rule.end].reshape(len(_STENCIL), *middle.shape)
    between = jnp.zeros_like(middle)
    for step, value in zip(_STENCIL.tolist(), stencil, strict=True):
        others = _STENCIL[step != _STENCIL].tolist()
        for other in others:
            value = value * ((middle - whole - other) / (step - other))
        between += value
    values = jnp.concatenate([values[: rule.end], between, values[-rule.end :]])
    return jnp.where(values > floor / 2, values, -jnp.inf)


def log_weighted_sum(log_terms: Array, weights: Array) -> Array:
    """log sum(weights exp(log_terms)) over the leading axis; a few weights may be negative."""
    log_terms = jnp.where(weights == 0, -jnp.inf, log_terms)
    top = lax.stop_gradient(log_terms.max(0))
    empty = top == -jnp.inf
    total = node_sum(weights * jnp.exp(log_terms - jnp.where(empty, 0.0, top)))
    return top + log(jnp.where(empty, 1.0, total))
