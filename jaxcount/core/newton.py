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
from typing import NamedTuple

from jaxcount.core.backend import namespace, until_done
from jaxcount.core.factor import apply, combine, diagonal, factor
from jaxcount.core.likelihood import Derivatives
from jaxcount.observations import Array

Objective = Callable[[Array, Array], Derivatives]  # of coefficients and their datasets

MAX_PASSES = 200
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

    @classmethod
    def of(cls, array: Array) -> "Tolerances":
        eps = float(namespace(array).finfo(array.dtype).eps)
        return cls(step=eps**0.38, gain=eps**0.5, rounding=16 * eps)


def climb(
    objective: Objective, start: Array, terrain: Terrain, active: Array, walled: bool = False
) -> Summit:
    """Maximise `objective` from `start` (P, M), for the `active` members.

    Where it is `walled` by a barrier, a short step is no sign of the top: it may cross the wall.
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
    return until_done(lambda state: _advance(objective, state, walled), state).summit


def _advance(objective: Objective, state: _State, walled: bool) -> _State:
    best, terrain = state.summit, state.terrain
    xp, tolerance = namespace(state.step), Tolerances.of(state.step)
    trial = best.coefficients + state.step + state.detour
    value, gradient, information = objective(trial, terrain.dataset)
    length = xp.abs(state.moves).max(axis=0)
    started = best.value > -xp.inf
    # Rounding in the predictors can hide the gain of a very short step.
    slack = xp.where(length < 100 * tolerance.step, 100 * tolerance.gain * terrain.unit, 0)
    slack = slack + 30 * tolerance.rounding * xp.abs(best.value)
    finite = xp.isfinite(value + gradient.sum(axis=0) + information.sum(axis=(0, 1)))
    accepted = finite & (value >= best.value - slack)

    rounding = tolerance.rounding * xp.abs(diagonal(information))
    directions, pivots = factor(information, xp.where(terrain.free, rounding, xp.inf))
    per_unit = 1 / xp.where(terrain.free, apply(xp.abs(directions), terrain.scale), xp.inf)
    directions = directions * per_unit[:, None]
    slope, curvature = apply(directions, gradient), pivots * per_unit**2
    resolution = rounding * per_unit**2 + tolerance.gain**1.6 * terrain.unit
    newton = slope / xp.maximum(xp.abs(curvature), resolution)
    gain = slope * newton / terrain.unit

    concave, convex = curvature > resolution, curvature < -100 * resolution
    negligible = (gain < tolerance.gain) & ~convex
    moving = xp.abs(newton) > _STILL_MOVING
    fading = best.flat | (started & (curvature < 0.7 * best.curvature))
    flat = negligible & (~concave | (moving & fading))
    short = xp.abs(newton) < (tolerance.rounding if walled else tolerance.step)
    settled = concave & ~moving & (short | (gain < tolerance.step**2))
    converged = accepted & (flat | settled).all(axis=0)

    # A failed step is mended if short moves in the stiff directions would make it a success.
    stiff = concave & (xp.abs(newton) < _BACKTRACK * length)
    mended = value + xp.where(stiff, gain, 0).sum(axis=0) * terrain.unit / 2
    first_try = (state.detour == 0).all(axis=0)
    mending = finite & ~accepted & first_try & (mended > best.value - 0.1 * (best.value - value))
    shrink = xp.where(mending, 1, _BACKTRACK).astype(length.dtype)
    radius = xp.where(
        accepted,
        xp.maximum(state.radius, 3 * length),
        xp.where(started, shrink * length, state.radius),
    )
    stretch = _stretch(state, newton, curvature, gain, concave & ~flat, tolerance)
    downhill = xp.maximum(xp.abs(newton), xp.where(convex, xp.log(0.1 / (gain + 1e-30)), radius))
    moves = xp.where(
        concave,
        xp.clip(newton, -radius, radius) * xp.minimum(stretch, xp.maximum(radius, 1)),
        xp.copysign(xp.minimum(downhill, radius), slope),
    )
    moves = xp.where(accepted, xp.where(flat, 0, moves), xp.where(stiff, newton, 0))
    step = combine(directions, moves)

    # Give up far below a rival, or on the last stretch to a top that is no higher than it.
    to_go = gain.sum(axis=0)
    shortfall = (terrain.to_beat - value) / terrain.unit
    homing = (concave | flat).all(axis=0) & (to_go < 0.01)
    hopeless = accepted & (shortfall > xp.where(homing, 0.45 * to_go, 2 * to_go + 3))
    summit = Summit(
        coefficients=xp.where(
            accepted, xp.where(converged, trial + step, trial), best.coefficients
        ),
        value=xp.where(accepted, value, best.value),
        directions=directions,
        curvature=xp.where(accepted, curvature, best.curvature),
        flat=xp.where(accepted, flat & terrain.free, best.flat),
        converged=converged,
        passes=best.passes + 1,
    )
    stuck = ~accepted & (radius < tolerance.rounding)
    return _State(
        summit,
        terrain,
        step=xp.where(accepted, step, shrink * state.step),
        detour=xp.where(mending, step, 0),
        newton=xp.where(accepted, newton, state.newton),
        moves=xp.where(accepted, moves, shrink * state.moves),
        radius=radius,
        done=converged | hopeless | stuck | (summit.passes >= MAX_PASSES),
    )


def _stretch(
    state: _State, newton: Array, curvature: Array, gain: Array, open: Array, tolerance: Tolerances
) -> Array:
    """How many Newton steps to take at once along each direction.

    If the curvature decays as exp(-k t), the slope vanishes after -log(1 - k s) / (k s) Newton
    steps of length s, and never if k s >= 1. Then go as far as makes the gain negligible, but no
    further: the sign of the curvature must stay legible, as it tells if a maximum was overshot.
    """
    xp = namespace(newton)
    repeats = open & (newton * state.newton > 0.4 * state.newton**2) & (newton * state.moves > 0)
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
