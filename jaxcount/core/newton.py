"""Newton's method for many maxima at once, including those that lie at infinity.

The information is split into conjugate directions, along which the quadratic model falls apart
into one-dimensional problems. Each direction is measured in units of the most that it can change
a linear predictor, and gets its own move:

- where the likelihood is concave, the Newton step, within a trust radius;
- where it is convex, a long step uphill;
- where it levels off exponentially, as it does towards a boundary or under separation, the many
  Newton steps that it would take to get there, all at once.
"""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from jaxcount.core.backend import choose, if_any, namespace, until_done
from jaxcount.core.factor import apply, combine, diagonal, factor
from jaxcount.core.likelihood import Derivatives
from jaxcount.core.packed import until_done_packed
from jaxcount.observations import Array

Objective = Callable[[Array, Array], Derivatives]  # of coefficients and their datasets

MAX_PASSES = 200
_MOST_COMPILED = 8  # coefficients; a compiled step's buffers grow with their square
_FIRST_RADIUS = 4.0
_BACKTRACK = 0.3
_STILL_MOVING = 0.01  # a Newton step this long, for a negligible gain, leads to infinity


class Terrain(NamedTuple):
    """What the solver is told about each member's coefficients."""

    dataset: Array  # (M,), passed on to the objective
    free: Array  # (P, M); the others stay where they start
    scale: Array  # (P, M), the largest change in a linear predictor per unit of coefficient
    unit: Array  # (M,), the weight of one observation, which sets the size of a negligible gain
    to_beat: Array  # (M,), a member that is clearly settling below this gives up


class Summit(NamedTuple):
    """Where a climb ended."""

    coefficients: Array  # (P, M), far out along the flat directions
    value: Array  # (M,)
    directions: Array  # (P, P, M), conjugate, each a change of at most 1 in the predictors
    curvature: Array  # (P, M), the information along each
    flat: Array  # (P, M), directions in which the likelihood has levelled off
    converged: Array  # (M,)
    passes: Array  # (M,)


class _State(NamedTuple):
    summit: Summit  # the best point so far
    terrain: Terrain
    step: Array  # (P, M), from the best point to the next trial
    detour: Array  # (P, M), added to a step that left a curved ridge, to get back onto it
    newton: Array  # (P, M), the plain Newton step along each direction
    moves: Array  # (P, M), and the move that was chosen instead
    radius: Array  # (M,)
    done: Array  # (M,)


class Tolerances(NamedTuple):
    step: float  # in a linear predictor
    gain: float  # in log-likelihood
    rounding: float  # relative

    @staticmethod
    def of(array: Array) -> "Tolerances":
        return _tolerances(array.dtype)


@cache
def _tolerances(dtype: np.dtype) -> Tolerances:
    eps = float(np.finfo(dtype).eps)
    return Tolerances(step=eps**0.38, gain=eps**0.5, rounding=16 * eps)


def climb(
    objective: Objective,
    start: Array,
    terrain: Terrain,
    active: Array,
    walled: bool = False,
    compiled: bool = False,
) -> Summit:
    """Maximise `objective` from `start` (P, M), for the `active` members.

    Where it is `walled` by a barrier, a short step is no sign of the top: it may cross the wall.
    On NumPy arrays, `compiled` has the steps between passes compiled, which frees the GIL.
    """
    xp = namespace(start)
    zero, none = xp.zeros_like(start), xp.zeros_like(start[0])
    # The start is the first trial step from the origin, so an impossible one is pulled back.
    origin = Summit(
        coefficients=xp.where(terrain.free, 0, start),
        value=none - xp.inf,
        directions=zero + zero[:, None],
        curvature=zero + xp.inf,
        flat=zero > 0,
        converged=none > 0,
        passes=none.astype("int32"),
    )
    step = start - origin.coefficients
    state = _State(origin, terrain, step, zero, zero, zero, none + _FIRST_RADIUS, ~active)

    def ask(state: _State) -> Derivatives:
        return objective(_next_point(state), state.terrain.dataset)

    if compiled and not walled and len(start) <= _MOST_COMPILED:
        return until_done_packed(ask, _advance, state).summit
    return until_done(
        lambda state: _advance(state, ask(state), walled), state, attrgetter("summit")
    )


def _next_point(state: _State) -> Array:
    return state.summit.coefficients + state.step + state.detour


class _Trial(NamedTuple):
    """The quadratic model at a trial point, with a (P, M) entry for each conjugate direction."""

    coefficients: Array
    value: Array  # (M,)
    finite: Array  # (M,)
    directions: Array  # (P, P, M)
    slope: Array
    curvature: Array
    resolution: Array  # a curvature below this is lost in rounding
    newton: Array
    gain: Array  # twice what the Newton step promises, in units of one observation


def _advance(state: _State, found: Derivatives, walled: bool = False) -> _State:
    best, terrain = state.summit, state.terrain
    xp, tolerance = namespace(state.step), Tolerances.of(state.step)
    trial = _model(_next_point(state), found, terrain, tolerance)
    length = xp.abs(state.moves).max(axis=0)
    # Rounding in the predictors can hide the gain of a very short step.
    slack = xp.where(length < 100 * tolerance.step, 100 * tolerance.gain * terrain.unit, 0)
    slack = slack + 30 * tolerance.rounding * xp.abs(best.value)
    accepted = trial.finite & (trial.value >= best.value - slack)
    best = best._replace(directions=trial.directions, passes=best.passes + 1)
    state = state._replace(summit=best)
    onward = _go_on(state, trial, length, walled)
    after = if_any(
        ~accepted, lambda: choose(accepted, onward, _go_back(state, trial, length)), onward
    )
    return after._replace(done=after.done | (best.passes >= MAX_PASSES))


def _model(point: Array, found: Derivatives, terrain: Terrain, tolerance: Tolerances) -> _Trial:
    xp = namespace(point)
    value, gradient, information = found
    finite = xp.isfinite(value + gradient.sum(axis=0) + information.sum(axis=(0, 1)))
    rounding = tolerance.rounding * xp.abs(diagonal(information))
    directions, pivots = factor(information, xp.where(terrain.free, rounding, xp.inf))
    per_unit = 1 / xp.where(terrain.free, apply(xp.abs(directions), terrain.scale), xp.inf)
    directions, squared = directions * per_unit[:, None], per_unit**2
    slope, curvature = apply(directions, gradient), pivots * squared
    resolution = rounding * squared + tolerance.gain**1.6 * terrain.unit
    newton = slope / xp.maximum(xp.abs(curvature), resolution)
    gain = slope * newton / terrain.unit
    return _Trial(point, value, finite, directions, slope, curvature, resolution, newton, gain)


def _go_on(state: _State, trial: _Trial, length: Array, walled: bool) -> _State:
    """The state after a trial that is the new best point."""
    best, terrain = state.summit, state.terrain
    xp, tolerance = namespace(length), Tolerances.of(length)
    point, value, _, directions, slope, curvature, resolution, newton, gain = trial
    concave, convex = curvature > resolution, curvature < -100 * resolution
    stride = xp.abs(newton)
    moving = stride > _STILL_MOVING
    fading = best.flat | ((best.value > -xp.inf) & (curvature < 0.7 * best.curvature))
    flat = (gain < tolerance.gain) & ~convex & (~concave | (moving & fading))
    short = stride < (tolerance.rounding if walled else tolerance.step)
    settled = concave & ~moving & (short | (gain < tolerance.step**2))
    converged = (flat | settled).all(axis=0)

    radius = xp.maximum(state.radius, 3 * length)
    moves = xp.minimum(xp.maximum(newton, -radius), radius)
    repeats = (newton * state.newton > 0.4 * state.newton**2) & (newton * state.moves > 0)
    repeats = repeats & concave & ~flat

    def stretched() -> Array:
        return moves * xp.minimum(_stretch(state, trial, repeats, tolerance), xp.maximum(radius, 1))

    def uphill() -> Array:
        reach = xp.maximum(stride, xp.where(convex, xp.log(0.1 / (gain + 1e-30)), radius))
        return xp.where(concave, moves, xp.copysign(xp.minimum(reach, radius), slope))

    moves = if_any(repeats, stretched, moves)
    moves = xp.where(flat, 0, if_any(~concave, uphill, moves))
    step = combine(directions, moves)

    def is_hopeless() -> Array:
        """Far below a rival, or on the last stretch to a top that is no higher than it."""
        to_go = gain.sum(axis=0)
        shortfall = (terrain.to_beat - value) / terrain.unit
        homing = (concave | flat).all(axis=0) & (to_go < 0.01)
        return shortfall > xp.where(homing, 0.45 * to_go, 2 * to_go + 3)

    behind = terrain.to_beat > value
    done = converged | if_any(behind, is_hopeless, behind)
    point = xp.where(converged, point + step, point)
    summit = Summit(
        point, value, directions, curvature, flat & terrain.free, converged, best.passes
    )
    return _State(summit, terrain, step, xp.zeros_like(step), newton, moves, radius, done)


def _go_back(state: _State, trial: _Trial, length: Array) -> _State:
    """The state after a trial that failed: its step is mended, or else shortened."""
    best, unit = state.summit, state.terrain.unit
    xp = namespace(length)
    # It can be mended if short moves in the stiff directions would make it a success.
    stiff = (trial.curvature > trial.resolution) & (xp.abs(trial.newton) < _BACKTRACK * length)
    mended = trial.value + xp.where(stiff, trial.gain, 0).sum(axis=0) * unit / 2
    first_try = (state.detour == 0).all(axis=0)
    mending = trial.finite & first_try & (mended > best.value - 0.1 * (best.value - trial.value))
    shrink = xp.where(mending, 1, _BACKTRACK).astype(length.dtype)
    radius = xp.where(best.value > -xp.inf, shrink * length, state.radius)
    detour = combine(trial.directions, xp.where(stiff, trial.newton, 0))
    return state._replace(
        step=shrink * state.step,
        detour=xp.where(mending, detour, 0),
        moves=shrink * state.moves,
        radius=radius,
        done=radius < Tolerances.of(length).rounding,
    )


def _stretch(state: _State, trial: _Trial, repeats: Array, tolerance: Tolerances) -> Array:
    """How many Newton steps to take at once along each direction.

    If the curvature decays as exp(-k t), the slope vanishes after -log(1 - k s) / (k s) Newton
    steps of length s, and never if k s >= 1. Then go as far as makes the gain negligible, but no
    further: the sign of the curvature must stay legible, as it tells if a maximum was overshot.
    """
    xp, newton, curvature, gain = namespace(repeats), trial.newton, trial.curvature, trial.gain
    bend = xp.log(xp.where(repeats, state.summit.curvature / curvature, 1)) * (
        newton / xp.where(repeats, state.moves, 1)
    )
    bending = (bend > 0.5) & (bend < 2)
    endless = bending & (bend > 0.93)
    to_limit = xp.log(xp.maximum(gain / (0.1 * tolerance.gain), 3))
    # Directions that level off may overlap, so they keep in step.
    together = xp.minimum(xp.where(endless, to_limit, 0).max(axis=0), to_limit + 3)
    bend = xp.clip(bend, 0.5, 0.93)
    return xp.where(endless, together, xp.where(bending, -xp.log(1 - bend) / bend, 1))
