"""Random counts, held as floats so that they cannot overflow."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcount.special.elementary import log, log_gap
from jaxcount.special.saddlepoint import poisson_peak
from jaxcount.special.summation import LogTerm, graded, per_node

_REJECTION_FROM = 10.0
_CELLS = 512
_MOST_ATTEMPTS = 1000


def _by_rejection(key: Array, propose: Callable[[Array], Array], wanted: Array) -> Array:
    """Where `wanted`, the first value of `propose(key)` that is not NaN; elsewhere 0."""

    def attempt(state: tuple[int, Array]) -> tuple[int, Array]:
        index, drawn = state
        return index + 1, jnp.where(
            jnp.isnan(drawn), propose(jax.random.fold_in(key, index)), drawn
        )

    def unfinished(state: tuple[int, Array]) -> Array:
        return jnp.isnan(state[1]).any() & (state[0] < _MOST_ATTEMPTS)

    blank = jnp.where(wanted, jnp.nan, 0).astype(jax.eval_shape(propose, key).dtype)
    return lax.while_loop(unfinished, attempt, (0, blank))[1]


def _small_poisson(key: Array, rate: Array) -> Array:
    """By inversion."""

    def advance(state: tuple) -> tuple:
        k, term, left, count = state
        term = term * rate / k
        return k + 1, term, left - term, count + (left > 0)

    def unfinished(state: tuple) -> Array:
        _, term, left, _ = state
        return ((left > 0) & (term > 0)).any()

    zero = jnp.exp(-rate)
    # The draw stays a few roundings short of 1, which the summed terms may not reach.
    chance = jax.random.uniform(key, rate.shape, rate.dtype) * (1 - 16 * jnp.finfo(rate.dtype).eps)
    return lax.while_loop(unfinished, advance, (1, zero, chance - zero, jnp.zeros_like(rate)))[3]


def poisson(key: Array, rate: Array) -> Array:
    """One draw for each rate, by transformed rejection (Hormann 1993) from a rate of 10.

    The acceptance test is in saddle-point form; that of `jax.random.poisson` drowns in rounding.
    """
    small_key, large_key = jax.random.split(key)
    small, finite = rate < _REJECTION_FROM, jnp.isfinite(rate)
    large = jnp.where(small | ~finite, _REJECTION_FROM, rate)
    b = 0.931 + 2.53 * jnp.sqrt(large)
    a, scale = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)

    def propose(key: Array) -> Array:
        u, v = jax.random.uniform(key, (2, *rate.shape), rate.dtype)
        edge = 0.5 - jnp.abs(u - 0.5)
        k = jnp.floor((2 * a / edge + b) * (u - 0.5) + large + 0.43)
        deviance = jnp.where(k > 0, k * log_gap((large - k) / k, large / k), large)
        under = log(v * scale / (a / (edge * edge) + b)) <= poisson_peak(k) - deviance
        return jnp.where((k >= 0) & (edge > 0) & under, k, jnp.nan)

    drawn = _by_rejection(large_key, propose, finite & ~small)
    drawn = jnp.where(small, _small_poisson(small_key, jnp.where(small, rate, 0.0)), drawn)
    return jnp.where(finite, drawn, rate)


def negative_binomial(key: Array, log_mu: Array, log_alpha: Array) -> Array:
    """One draw for each mean, as a Poisson whose rate is gamma with variance alpha mu^2."""
    gamma_key, normal_key, poisson_key = jax.random.split(key, 3)
    shape, dtype = log_mu.shape, log_mu.dtype
    # At large shapes the gamma sampler's test loses its digits, and a cubed normal is as good.
    narrow = ~(log_alpha > 0.5 * np.log(jnp.finfo(dtype).eps).item())
    size = jnp.exp(jnp.where(narrow, 0.0, -log_alpha))
    wide = jax.random.loggamma(gamma_key, size, shape, dtype) + log_alpha
    spread = jnp.exp(log_alpha / 2) / 3
    cubed = 3 * jnp.log1p(spread * (jax.random.normal(normal_key, shape, dtype) - spread))
    return poisson(poisson_key, jnp.exp(log_mu + jnp.where(narrow, cubed, wide)))


def from_log_prob(
    key: Array, log_prob: LogTerm, first: Array, last: Array, shape: tuple[int, ...]
) -> Array:
    """Draws from 0 and the counts from `first` >= 1 to `last`, in proportion to their chances.

    Inverts a table of cells. In a narrow window each cell is one count. A wider cell has a flat
    roof, and a count drawn evenly from it is accepted with its share of the roof's height.
    """
    spare = jnp.maximum(last - first + 1 - _CELLS, 0.0)
    edges = graded(first, first + spare, _CELLS + 1) + per_node(np.arange(_CELLS + 1), first)
    starts = jnp.concatenate([jnp.zeros_like(edges[:1]), edges[:-1]])
    widths = jnp.concatenate([jnp.ones_like(edges[:1]), jnp.diff(edges, axis=0)])
    heights = log_prob(jnp.concatenate([starts[:1], edges]))
    heights = jnp.where(jnp.isnan(heights), -jnp.inf, heights)
    roofs = jnp.where(widths > 1, jnp.maximum(heights[:-1], heights[1:]) + 0.1, heights[:-1])
    cumulative = jnp.cumsum(widths * jnp.exp(roofs - roofs.max(0)), axis=0)
    column = jnp.arange(first.size).reshape(first.shape)

    def look_up(table: Array, cell: Array) -> Array:
        return table.reshape(_CELLS + 1, -1)[cell, column]

    def propose(key: Array) -> Array:
        which, where, test = jax.random.uniform(key, (3, *shape), first.dtype)
        target = which * cumulative[-1]

        def halve(level: int, cell: Array) -> Array:
            further = jnp.minimum(cell + (_CELLS >> level), _CELLS)
            return jnp.where(look_up(cumulative, further - 1) <= target, further, cell)

        cell = lax.fori_loop(0, _CELLS.bit_length(), halve, jnp.zeros(shape, int))
        width = look_up(widths, cell)
        count = look_up(starts, cell) + jnp.floor(where * width)
        accepted = (width <= 1) | (log(test) < log_prob(count) - look_up(roofs, cell))
        return jnp.where(accepted, count, jnp.nan)

    hopeless = jnp.broadcast_to(jnp.isnan(cumulative[-1]), shape)
    drawn = _by_rejection(key, propose, ~hopeless)
    return jnp.where(hopeless, jnp.nan, drawn)
