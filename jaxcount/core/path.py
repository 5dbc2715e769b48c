"""Maxima on an edge or a kink, where Newton's method stalls, reached from the smooth inside.

The family's restraint is added to the likelihood with a weight that falls, step by step, to next
to nothing. This is the path that an interior-point method follows.
"""

from jaxcount.core.backend import choose, if_any, namespace, repeat
from jaxcount.core.likelihood import Derivatives, Likelihood, Summand
from jaxcount.core.newton import Objective, Summit, Tolerances, climb
from jaxcount.core.setting import Setting
from jaxcount.families import Family
from jaxcount.observations import Array

_STAGES = 17


def follow_path(
    family: Family, setting: Setting, objective: Objective, start: Array, found: Summit
) -> tuple[Summit, Array]:
    """`found`, with the climbs that failed done again, and which those are that now converge."""
    xp, terrain, failed = namespace(start), setting.terrain, ~found.converged
    lightest = Tolerances.of(start).gain
    unchanged = found, failed & ~failed

    def followed() -> tuple[Summit, Array]:
        assert family.restraint is not None
        piece = Summand(family.restraint, family.parts, setting.observations.weights)
        restraint = Likelihood(family, setting.observations, [piece])

        def stage(index: int, last: Summit) -> Summit:
            weight = xp.asarray(lightest, start.dtype) ** (1 - 0.8 * (1 - index / (_STAGES - 1)))

            def restrained(*point: Array) -> Derivatives:
                pairs = zip(objective(*point), restraint(*point), strict=True)
                return Derivatives(*(own + weight * added for own, added in pairs))

            return climb(restrained, last.coefficients, terrain, failed, walled=True)

        end = repeat(xp, _STAGES, stage, found._replace(coefficients=start))
        faint = terrain.free & (end.curvature < lightest**0.5 * terrain.unit)
        end = end._replace(flat=end.flat | faint, passes=found.passes + end.passes)
        reached = failed & end.converged
        return choose(reached, end, found), reached

    return if_any(failed, followed, unchanged) if family.restraint else unchanged
