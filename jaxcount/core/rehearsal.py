"""Start a long dataset from the maximum of a sample of its rows, which saves passes over all."""

import jax
import numpy as np

from jaxcount.core.backend import namespace
from jaxcount.core.design import pick
from jaxcount.core.likelihood import Likelihood
from jaxcount.core.newton import climb
from jaxcount.core.setting import Setting
from jaxcount.core.starts import family_starts
from jaxcount.families import Family
from jaxcount.observations import Array

_ONE_IN = 24
_FEWEST_ROWS, _FEWEST_A_COEFFICIENT = 2_000, 50  # in the sample
_SHARP = 10.0  # the information that the sample must give in every direction


def rehearse(family: Family, setting: Setting) -> tuple[list[Array], Array] | None:
    """The sample's starts and its maximum, unless rows are few or it leaves anything vague."""
    counts, terrain = setting.observations.counts, setting.terrain
    size = counts.shape[1] // _ONE_IN
    fewest = max(_FEWEST_ROWS, _FEWEST_A_COEFFICIENT * len(terrain.free))
    if namespace(counts) is not np or size < fewest:
        return None
    # One from each run of rows, but at no fixed place in it: tables are often periodic.
    rows = _ONE_IN * np.arange(size) + np.random.default_rng(0).integers(_ONE_IN, size=size)
    observations, weights = jax.tree.map(lambda array: pick(array, slice(None), rows), setting[:2])
    starts = family_starts(family, setting._replace(observations=observations, weights=weights))
    summit = climb(Likelihood(family, observations), starts[0], terrain, terrain.dataset >= 0)
    sharp = summit.converged & ((summit.curvature > _SHARP * terrain.unit) | ~terrain.free)
    return (starts, summit.coefficients) if sharp.all() else None
