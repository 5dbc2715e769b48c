"""Integrals over time of a linear birth process's probabilities, by Gauss-Legendre quadrature.

A process with rate `rate + a k` in state k has made m jumps at time x with a negative binomial
probability p(m, x), proportional in x to exp(-rate x) h(x)^m, where h(x) = (1 - exp(-a x)) / a.
The GNB's probabilities and the tails of the Poisson, NB and GNB are all integrals of p(m, x).

The logarithm of the integrand is concave with a closed-form mode, so the nodes go on a window
round the mode. They carry no derivative: moving them would not change the integral.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcount.special.elementary import Pair, log, log1mexp, log1p, softplus
from jaxcount.special.ratios import exprel, log1prel
from jaxcount.special.saddlepoint import negative_binomial_deviance, negative_binomial_peak

_DROP = 41.0  # the window ends where the log-integrand is this far below its peak
_WARPED_RULE = np.polynomial.legendre.leggauss(40)
_PANEL_RULE = np.polynomial.legendre.leggauss(24)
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


def _window(m: Array, tilt: Array, a: Array, start: Array | float, end: Array | float) -> Window:
    """The window of exp(tilt x) h(x)^m between the times `start` and `end`."""
    tiny = math.sqrt(jnp.finfo(m.dtype).tiny)
    # The floors keep the formulas finite, and hardly move the window.
    m, tilt, a = lax.stop_gradient((jnp.maximum(m, 0.01), tilt, jnp.maximum(a, tiny)))
    mode = jnp.clip(jnp.where(tilt < 0, log1p(m * a / -tilt) / a, jnp.inf), start, end)
    odds = 1 / jnp.expm1(a * mode)
    slope, curvature = tilt + m * a * odds, m * (a * odds) * (a + a * odds)

    def newton_step(t: Array) -> Array:
        """By concavity, a step from either side of the true edge lands outside it."""
        growth = -odds * jnp.expm1(-a * t)
        height = tilt * t + m * log1p(growth) + _DROP
        return t - height / (tilt + m * a * (odds - growth) / (1 + growth))

    def parabola_edge(fall: Array) -> Array:
        fall = jnp.maximum(fall, 0.0)
        return 2 * _DROP / (fall + jnp.sqrt(fall * fall + 2 * _DROP * curvature))

    # Leftwards the curvature grows at least as exp(a t), which gives a second bound.
    scaled = _DROP / (m * odds * (1 + odds))
    reach = jnp.minimum(parabola_edge(slope), log1p(scaled + jnp.sqrt(2 * scaled)) / a)
    left = jnp.fmax(newton_step(-jnp.minimum(reach, 0.85 * mode)), -reach)
    right = jnp.where(mode < end, newton_step(parabola_edge(-slope)), 0.0)
    return Window(mode, jnp.clip(left, start - mode, 0.0), jnp.clip(right, 0.0, end - mode))


def _per_node(values: np.ndarray, like: Array) -> Array:
    """A constant for each node, on a new leading axis."""
    return jnp.asarray(values, like.dtype).reshape(-1, *[1] * like.ndim)


def _warped_nodes(window: Window, a: Array) -> Pair:
    """One panel, with a cubic warp that draws nodes to the steep left edge as a grows."""
    u, weights = (_per_node(values, window.mode) for values in _WARPED_RULE)
    half = (window.right - window.left) / 2
    steepness = lax.stop_gradient(a) * half
    steepness /= steepness + 2.75
    skew, bend = 0.05 + 0.38 * steepness, 0.09 + 0.1 * steepness
    # Measured from the right, where a large lambda0 puts all the mass.
    offsets = window.right + half * ((u - 1) * (1 + (u + 1) * (skew + bend * u)))
    return offsets, half * weights * (1 + 2 * skew * u + bend * (3 * u * u - 1))


def _panel_edges(window: Window, a: Array) -> list[Array]:
    """Panels that widen with the distance from the left edge: h(x)^m is flat 45 / a past it."""
    width, a = window.right - window.left, lax.stop_gradient(a)
    cuts = ((0.25, 4.5), (0.5, 14.0), (0.75, 45.0))
    inner = [window.left + jnp.minimum(share * width, span / a) for share, span in cuts]
    return [window.left, *inner, window.right]


def _panel_nodes(edges: Array) -> Pair:
    """Plain panels between consecutive `edges`."""
    u, weights = (_per_node(values, edges[0]) for values in _PANEL_RULE)
    starts, ends = edges[:-1, None], edges[1:, None]
    half, flat = (ends - starts) / 2, (-1, *edges[0].shape)
    return (ends + half * (u - 1)).reshape(flat), (half * weights).reshape(flat)


def _log_integral(birth: LinearBirth, tilt: Array, mode: Array, nodes: Pair) -> Array:
    """log of p(m, mode) times the integral of exp(tilt t) (h(mode + t) / h(mode))^m over t."""
    m, a = birth.m, jnp.exp(birth.log_a)
    elapsed = mode * exprel(a * mode)  # the mean at the mode, over the rate

    def term(t: Array, weight: Array) -> Array:
        growth = t * exprel(-a * t) * (1 / elapsed)  # h(mode + t) / h(mode) - 1
        return weight * jnp.exp(tilt * t + m * log1p(growth))

    total = jax.vmap(term)(*nodes).sum(axis=0)  # no term is much above its weight
    log_alpha = birth.log_a - birth.log_rate
    deviance = negative_binomial_deviance(m, birth.log_rate + log(elapsed), log_alpha)
    return negative_binomial_peak(m, log_alpha) - deviance + log(total)


def _capped(log_wait_rate: Array) -> Array:
    """A rate above which the wait is too short to matter, and whose square is finite."""
    cap = 0.4 * math.log(jnp.finfo(log_wait_rate.dtype).max)
    return jnp.where(log_wait_rate > cap, cap, log_wait_rate)


def log_delayed_prob(birth: LinearBirth, log_wait_rate: Array) -> Array:
    """log P(exactly m jumps by time 1), for a process that starts after an exponential wait.

    Arguments have one shape. NaN where the window is wider than the rule is verified for.
    """
    log_wait_rate = _capped(log_wait_rate)
    wait_rate, a = jnp.exp(log_wait_rate), jnp.exp(birth.log_a)
    tilt = wait_rate - jnp.exp(birth.log_rate)
    window = _window(birth.m, tilt, a, 0.0, 1.0)
    integral = _log_integral(birth, tilt, window.mode, _warped_nodes(window, a))
    verified = (birth.m == 0) | (a * (window.right - window.left) <= WIDEST_WINDOW * 1.0001)
    log_density = log_wait_rate - wait_rate * (1 - window.mode)
    return jnp.where(verified, log_density + integral, jnp.nan)


def log_next_rate(birth: LinearBirth) -> Array:
    """log(rate + a m)."""
    return birth.log_rate + log1p(birth.m * jnp.exp(birth.log_a - birth.log_rate))


def log_birth_tails(birth: LinearBirth) -> Pair:
    """log P(at most m jumps by time 1) and log P(more). Arguments have one shape.

    These are the two sides of time 1 under the density of the time of jump m + 1. The side
    without that time's mean holds at most 1 - 1/e; it is integrated and the other is the rest.
    """
    m, rate, a = birth.m, jnp.exp(birth.log_rate), jnp.exp(birth.log_a)
    later_rate = rate + a / 2
    early = 1 / rate + m / later_rate * log1prel(m * a / later_rate) < 1
    window = _window(m, -rate, a, early.astype(m.dtype), jnp.where(early, jnp.inf, 1.0))
    nodes = _panel_nodes(jnp.stack(_panel_edges(window, a)))
    side = log_next_rate(birth) + _log_integral(birth, -rate, window.mode, nodes)
    return complete_tails(side, is_lower=early)


def complete_tails(log_tail: Array, is_lower: Array) -> Pair:
    """The logarithms of the lower and upper tails, from whichever one `log_tail` is."""
    rest = log1mexp(log_tail)
    return jnp.where(is_lower, log_tail, rest), jnp.where(is_lower, rest, log_tail)


def log_negative_binomial_tails(n: Array, log_mu: Array, log_alpha: Array) -> Pair:
    """log P(Y < n) and log P(Y >= n) for n >= 1, with mean mu and variance mu + alpha mu^2."""
    n, log_mu, log_alpha = jnp.broadcast_arrays(n, log_mu, log_alpha)
    log_rate = log_mu - log(exprel(softplus(log_mu + log_alpha)))
    return log_birth_tails(LinearBirth(n - 1, log_rate, log_rate + log_alpha))


def log_delayed_excess(birth: LinearBirth, log_wait_rate: Array) -> Array:
    """log P(more than m jumps by time 1), for a process that starts after an exponential wait."""
    rate, a = jnp.exp(birth.log_rate), jnp.exp(birth.log_a)
    wait_rate = jnp.exp(_capped(log_wait_rate))
    window = _window(birth.m, -rate, a, 0.0, 1.0)
    # The chance that the wait is over falls to 0 in a layer before time 1, which gets a panel.
    to_end = 1 - window.mode
    layer = jnp.clip(to_end - 36 / lax.stop_gradient(wait_rate), window.left, window.right)
    t, weights = _panel_nodes(jnp.sort(jnp.stack([*_panel_edges(window, a), layer]), axis=0))
    weights *= (to_end - t) * exprel(-wait_rate * (to_end - t))
    integral = _log_integral(birth, -rate, window.mode, (t, weights))
    return log_next_rate(birth) + _capped(log_wait_rate) + integral
