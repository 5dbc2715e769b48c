"""Starts that send the zero part to minus infinity on one kind of row at a time.

Where a group has no zeros, the GNB often has two maxima: a short wait for the first jump, and
none. Each group, and each end of a covariate, can be at either.
"""

from jaxcount.core.backend import namespace
from jaxcount.core.design import linear
from jaxcount.core.factor import combine, inverse
from jaxcount.core.likelihood import part_slices, predictors
from jaxcount.core.newton import Summit
from jaxcount.core.setting import Setting
from jaxcount.observations import Array

_MOST_PROBES = 4
_LOOSE = 0.15  # the variance of a row's zero predictor
_FALLS = ((5.0, 0.0), (8.0, 1.0))  # in that predictor, and how far the other parts follow it


def loose_rows(setting: Setting, found: Summit, below: float) -> Array:
    """(B, R): rows whose zero predictor is under `below`, in fits where it may be loose."""
    zero, unit = part_slices(setting.observations)["zero"], setting.terrain.unit
    vague = setting.terrain.free & ~found.flat & (found.curvature < 4 * unit / _LOOSE)
    low = predictors(setting.observations, found.coefficients.T)["zero"] < below
    return low & (setting.weights > 0) & vague[zero.start :].any(axis=0)[:, None]


def probes(setting: Setting, found: Summit, rows: Array) -> list[Array]:
    """Moves along the profile of the loosest of `rows`, then of the loosest given that one, ..."""
    xp, zero = namespace(rows), part_slices(setting.observations)["zero"]
    design = setting.observations.designs["zero"]
    usable = setting.terrain.free & ~found.flat & (found.curvature > 0)
    length = xp.sqrt(inverse(xp.where(usable, found.curvature / setting.terrain.unit, 0)))
    root = found.directions * length[:, None]
    spread = xp.stack([linear(design, direction[zero].T) * rows for direction in root])
    index = xp.arange(len(root))[:, None]
    is_zero, proposals = (index >= zero.start) & (index < zero.stop), []
    for _ in range(min(design.shape[2], _MOST_PROBES)):
        loosest = (spread**2).sum(axis=0).argmax(axis=1)
        own = xp.take_along_axis(spread, loosest[None, :, None], axis=2)[..., 0]
        variance = (own**2).sum(axis=0)
        share = own / xp.where(variance > _LOOSE, variance, xp.nan)
        move = combine(root, share)
        for fall, followed in _FALLS:
            proposals.append(found.coefficients - xp.where(is_zero, fall * move, followed * move))
        spread = spread - xp.nan_to_num(share)[..., None] * (own[..., None] * spread).sum(axis=0)
    return proposals
