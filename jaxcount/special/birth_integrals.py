"""Integrals over time of a linear birth process's probabilities, by Gauss-Legendre quadrature.

A process with rate `rate + a k` in state k has made m jumps at time x with a negative binomial
probability p(m, x), proportional in x to exp(-rate x) h(x)^m, where h(x) = (1 - exp(-a x)) / a.
The GNB's probabilities and the tails of the Poisson, NB and GNB are all integrals of p(m, x).

The logarithm of the integrand is concave with a closed-form mode, so the nodes go on a window
round the mode. They carry no derivative: moving them would not change the integral.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcount.special.elementary import Pair, log, log1mexp, log1p, logaddexp, reciprocal, softplus
from jaxcount.special.partials import (
    Elementwise,
    Partials,
    computed_once,
    from_partials,
    partials_up_to,
    shared_derivatives,
)
from jaxcount.special.ratios import exprel, log1prel, log_exprel_curvature, log_exprel_slope
from jaxcount.special.saddlepoint import negative_binomial_deviance, negative_binomial_peak
from jaxcount.special.summation import DROP, complete_tails, gauss_legendre, node_sum, per_node

_WARPED_RULE = gauss_legendre(40)
_U = np.polynomial.Polynomial([0, 1])
_WARPS = (_U - 1 + (_U**2 - 1) * (0.05 + 0.09 * _U), (_U**2 - 1) * (0.38 + 0.1 * _U))
_PANEL_RULE = gauss_legendre(24)
WIDEST_WINDOW = 32.0  # in units of 1 / a; the warped rule is verified up to here


class LinearBirth(NamedTuple):
    """`m` jumps of a process whose rate is exp(`log_rate`) + exp(`log_a`) k in state k."""

    m: Array
    log_rate: Array
    log_a: Array


class Window(NamedTuple):
    """The time at which an integrand peaks, and the offsets from it between which it matters."""

    mode: Array
    left: Array
    right: Array


@jax.jit
def _window(m: Array, tilt: Array, a: Array, start: Array | float, end: Array | float) -> Window:
    """The window of exp(tilt x) h(x)^m between the times `start` and `end`."""
    tiny = math.sqrt(jnp.finfo(m.dtype).tiny)
    # The floors keep the formulas finite, and hardly move the window.
    m, tilt, a = lax.stop_gradient((jnp.maximum(m, 0.01), tilt, jnp.maximum(a, tiny)))
    mode = jnp.clip(jnp.where(tilt < 0, log1p(m * a / -tilt) / a, jnp.inf), start, end)
    mode = computed_once(mode)
    odds = 1 / jnp.expm1(a * mode)
    slope, curvature = tilt + m * a * odds, m * (a * odds) * (a + a * odds)

    def newton_step(t: Array) -> Array:
        """By concavity, a step from either side of the true edge lands outside it."""
        growth = -odds * jnp.expm1(-a * t)
        height = tilt * t + m * log1p(growth) + DROP
        return t - height / (tilt + m * a * (odds - growth) / (1 + growth))

    def parabola_edge(fall: Array) -> Array:
        fall = jnp.maximum(fall, 0.0)
        return 2 * DROP / (fall + jnp.sqrt(fall * fall + 2 * DROP * curvature))

    # Leftwards the curvature grows at least as exp(a t), which gives a second bound.
    scaled = a * jnp.sqrt(2 * DROP / curvature)
    reach = jnp.minimum(parabola_edge(slope), log1p(scaled + scaled * scaled / 2) / a)
    left = jnp.fmax(newton_step(-jnp.minimum(reach, 0.85 * mode)), -reach)
    right = jnp.where(mode < end, newton_step(parabola_edge(-slope)), 0.0)
    edges = jnp.clip(left, start - mode, 0.0), jnp.clip(right, 0.0, end - mode)
    return Window(mode, *map(computed_once, edges))


def _warped_nodes(window: Window, a: Array) -> Pair:
    """One panel, with a cubic warp that draws nodes to the steep left edge as a grows.

    The weights are in units of half the window.
    """
    u, weights = _WARPED_RULE
    half = (window.right - window.left) / 2
    steepness = lax.stop_gradient(a) * half
    steepness /= steepness + 2.75
    # Measured from the right, where a large lambda0 puts all the mass.
    always, when_steep = (per_node(warp(u), half) for warp in _WARPS)
    offsets = window.right + half * (always + steepness * when_steep)
    always, when_steep = (per_node(warp.deriv()(u) * weights, half) for warp in _WARPS)
    return offsets, always + steepness * when_steep


def _panel_edges(window: Window, a: Array) -> list[Array]:
    """Panels that widen with the distance from the left edge: h(x)^m is flat 45 / a past it."""
    width, a = window.right - window.left, lax.stop_gradient(a)
    cuts = ((0.25, 4.5), (0.5, 14.0), (0.75, 45.0))
    inner = [window.left + jnp.minimum(share * width, span / a) for share, span in cuts]
    return [window.left, *inner, window.right]


def _panel_nodes(edges: Array) -> Pair:
    """Plain panels between consecutive `edges`."""
    u, weights = (per_node(values, edges[0]) for values in _PANEL_RULE)
    starts, ends = edges[:-1, None], edges[1:, None]
    half, flat = (ends - starts) / 2, (-1, *edges[0].shape)
    return (ends + half * (u - 1)).reshape(flat), (half * weights).reshape(flat)


def _growth(a: Array, mode: Array, t: Array) -> Array:
    """h(mode + t) / h(mode) - 1."""
    return t * exprel(-a * t) * reciprocal(mode * exprel(a * mode))


def _growth_rate(a: Array, mode: Array, t: Array) -> Array:
    """The derivative of log `_growth` by a."""
    return -t * log_exprel_slope(-a * t) - mode * log_exprel_slope(a * mode)


@jax.custom_jvp
def _log_ratio(a: Array, mode: Array, t: Array) -> Array:
    """log(h(mode + t) / h(mode)). Its two rules spare the nodes half of their arithmetic."""
    return log1p(_growth(a, mode, t))


@jax.custom_jvp
def _log_ratio_slope(a: Array, mode: Array, t: Array) -> Array:
    growth = _growth(a, mode, t)
    return growth * _growth_rate(a, mode, t) / (1 + growth)


def _log_ratio_curvature(a: Array, mode: Array, t: Array) -> Array:
    growth, rate = _growth(a, mode, t), _growth_rate(a, mode, t)
    bend = t * t * log_exprel_curvature(-a * t) - mode * mode * log_exprel_curvature(a * mode)
    return (_log_ratio_slope(a, mode, t) * rate + growth * bend) / (1 + growth)


_log_ratio.defjvps(lambda da, _, *at: da * _log_ratio_slope(*at), None, None)
_log_ratio_slope.defjvps(lambda da, _, *at: da * _log_ratio_curvature(*at), None, None)


def _term(constants: Pair, t: Array, tilt: Array, a: Array) -> Array:
    """The integrand at time mode + t over its value at the mode, so never much above 1."""
    m, mode = constants
    return jnp.exp(tilt * t + m * _log_ratio(a, mode, t))


def _waiting_term(constants: tuple, t: Array, tilt: Array, a: Array, wait_rate: Array) -> Array:
    """`_term`, and where `waits` times the chance that the wait fits in before time 1."""
    m, mode, waits = constants
    log_over = log1mexp(-wait_rate * jnp.where(waits, jnp.maximum(1 - mode - t, 1e-30), 1.0))
    return _term((m, mode), t, tilt, a) * jnp.exp(jnp.where(waits, log_over, 0.0))


def _quadrature(term: Elementwise) -> Elementwise:
    """The weighted sum of `term(constants, t, *variables)` over nodes t."""

    def partials(order: int, fixed: tuple[tuple, Pair], *variables: Array) -> Partials:
        constants, nodes = fixed

        def at_node(t: Array, weight: Array) -> Partials:
            terms = partials_up_to(order, partial(term, constants, t), variables)
            return {key: weight * value for key, value in terms.items()}

        return jax.tree.map(node_sum, jax.vmap(at_node)(*nodes))

    return from_partials(partials)


_integral, _waiting_integral = _quadrature(_term), _quadrature(_waiting_term)


@shared_derivatives
def _log_peak(m: Array, log_alpha: Array) -> Array:
    return negative_binomial_peak(m, log_alpha)


@shared_derivatives
def _deviance(m: Array, log_mu: Array, log_alpha: Array) -> Array:
    return negative_binomial_deviance(m, log_mu, log_alpha)


@shared_derivatives
def _log_elapsed(time: Array, log_a: Array) -> Array:
    """log((exp(a time) - 1) / a): the mean number of jumps over the first rate."""
    return log(time * exprel(jnp.exp(log_a) * time))


def _log_prob_at(birth: LinearBirth, time: Array) -> Array:
    """log p(m, time)."""
    m, log_rate, log_a = birth
    log_mu, log_alpha = log_rate + _log_elapsed(time, log_a), log_a - log_rate
    return _log_peak(m, log_alpha) - _deviance(m, log_mu, log_alpha)


def capped(log_wait_rate: Array) -> Array:
    """Held below a rate at which the wait no longer matters, and whose square is finite."""
    cap = 0.4 * math.log(jnp.finfo(log_wait_rate.dtype).max)
    return jnp.where(log_wait_rate > cap, cap, log_wait_rate)


@jax.jit
def log_delayed_prob(birth: LinearBirth, log_wait_rate: Array) -> Array:
    """log P(exactly m jumps by time 1), for a process that starts after an exponential wait.

    Arguments have one shape. NaN where the window is wider than the rule is verified for.
    """
    log_wait_rate = capped(log_wait_rate)
    wait_rate, a = jnp.exp(log_wait_rate), jnp.exp(birth.log_a)
    tilt = wait_rate - jnp.exp(birth.log_rate)
    window = _window(birth.m, tilt, a, 0.0, 1.0)
    width = window.right - window.left
    total = _integral(((birth.m, window.mode), _warped_nodes(window, a)), tilt, a) * (width / 2)
    log_density = log_wait_rate - wait_rate * (1 - window.mode)
    verified = (birth.m == 0) | (a * width <= WIDEST_WINDOW * 1.0001)
    result = _log_prob_at(birth, window.mode) + (log_density + log(total))
    return result + jnp.where(verified, 0.0, jnp.nan)


def _log_jump_density(birth: LinearBirth, time: Array) -> Array:
    """log of the density of the time of jump m + 1: log((rate + a m) p(m, time))."""
    log_next_rate = birth.log_rate + log1p(birth.m * jnp.exp(birth.log_a - birth.log_rate))
    return log_next_rate + _log_prob_at(birth, time)


def _mean_jump_time(birth: LinearBirth) -> Array:
    """Roughly the mean time of jump m + 1. Neither side of it holds much above 1 - 1/e."""
    m, log_rate, log_a = lax.stop_gradient(birth)
    rate, a = jnp.exp(log_rate), jnp.exp(log_a)
    later_rate = rate + a / 2
    return 1 / rate + m / later_rate * log1prel(m * a / later_rate)


def _side(after: Array, dtype: np.dtype) -> Pair:
    """The start and end of the times after 1, or of those before."""
    return after.astype(dtype), jnp.where(after, jnp.inf, 1.0).astype(dtype)


@jax.jit
def log_negative_binomial_tails(n: Array, log_mu: Array, log_alpha: Array) -> Pair:
    """log P(Y < n) and log P(Y >= n) for n >= 1, with mean mu and variance mu + alpha mu^2.

    These are the two sides of time 1 under the density of the time of jump n. The smaller is
    integrated, and the other is the rest.
    """
    n, log_mu, log_alpha = jnp.broadcast_arrays(n, log_mu, log_alpha)
    # Below this mean the upper tail is a multiple of mu^n.
    floor = 0.5 * math.log(jnp.finfo(n.dtype).tiny)
    shortfall = jnp.where(log_mu < floor, log_mu - floor, 0.0)
    log_mu = jnp.where(log_mu < floor, floor, log_mu)
    log_rate = log_mu - log(exprel(softplus(log_mu + log_alpha)))
    birth = LinearBirth(n - 1, log_rate, log_rate + log_alpha)
    rate, a, early = jnp.exp(log_rate), jnp.exp(birth.log_a), _mean_jump_time(birth) < 1
    window = _window(birth.m, -rate, a, *_side(early, n.dtype))
    nodes = _panel_nodes(jnp.stack(_panel_edges(window, a)))
    total = _integral(((birth.m, window.mode), nodes), -rate, a)
    side = _log_jump_density(birth, window.mode) + log(total) + n * shortfall
    return complete_tails(side, is_lower=early)


@jax.jit
def log_delayed_tails(birth: LinearBirth, log_wait_rate: Array) -> Pair:
    """log P(at most m jumps by time 1) and log P(more), after an exponential wait.

    With f the density of the time of jump m + 1 and S(x) = exp(-wait_rate (1 - x)), the upper
    tail is the integral of f (1 - S) before time 1. The lower is that of f after time 1 plus
    that of f S before. Two integrals are stacked: the first of the smaller tail, and that of f S.
    """
    wait_rate = jnp.exp(capped(log_wait_rate))
    early = _mean_jump_time(birth) + 1 / wait_rate < 1
    never, nothing = jnp.zeros_like(early), jnp.zeros_like(wait_rate)
    after, waits = jnp.stack([early, never]), jnp.stack([~early, never])
    pull = jnp.stack([nothing, wait_rate])
    birth, wait_rate = jax.tree.map(lambda x: jnp.stack([x, x]), (birth, wait_rate))
    tilt, a = pull - jnp.exp(birth.log_rate), jnp.exp(birth.log_a)
    window = _window(birth.m, tilt, a, *_side(after, a.dtype))
    # 1 - S falls to 0 in a layer before time 1, which gets a panel of its own.
    inside = 0.9 * window.left + 0.1 * window.right  # no node may fall on time 0
    layer = jnp.clip(1 - window.mode - 36 / lax.stop_gradient(wait_rate), inside, window.right)
    nodes = _panel_nodes(jnp.sort(jnp.stack([*_panel_edges(window, a), layer]), axis=0))
    total = _waiting_integral(((birth.m, window.mode, waits), nodes), tilt, a, wait_rate)
    first, second = _log_jump_density(birth, window.mode) - pull * (1 - window.mode) + log(total)
    return complete_tails(jnp.where(early, logaddexp(first, second), first), is_lower=early)
