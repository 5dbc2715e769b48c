"""The arguments of `mle` as observations. Shapes are checked in tracing, values in running."""

from collections.abc import Mapping, Sequence
from functools import reduce

import jax
import jax.numpy as jnp

from jaxcount.core.backend import namespace
from jaxcount.families import Family
from jaxcount.observations import Array, Observations


def arrange(
    family: Family,
    rows: Mapping[str, Array],
    designs: Mapping[str, Array],
    by_part: Sequence[Mapping[str, Array]],
) -> Observations:
    """A batch of one dataset, in the floating type that `rows` and `designs` promote to."""
    for part in set(designs).union(*by_part) - set(family.parts):
        raise ValueError(
            f"{family.name} has no {part!r} part. Its parts are: {', '.join(family.parts)}."
        )
    shape = jnp.shape(rows["counts"])
    if len(shape) != 1 or shape == (0,):
        raise ValueError(
            f"counts has shape {shape}, and must be a vector of one or more counts. To fit many "
            "datasets, use jax.vmap."
        )
    for name, array in rows.items():
        if array.shape not in ((), shape):
            raise ValueError(
                f"{name} has shape {array.shape}. Give one number, or one for each of the "
                f"{shape[0]} counts."
            )
    for part, design in designs.items():
        if design.ndim != 2 or design.shape[:1] != shape or design.shape[1] == 0:
            raise ValueError(
                f"The {part} part's design has shape {design.shape}. Give a matrix with a row for "
                f"each of the {shape[0]} counts and at least one column."
            )
    dtype = jnp.promote_types(jnp.result_type(float, *rows.values(), *designs.values()), "float32")
    given = {name: jnp.broadcast_to(x.astype(dtype), (1, *shape)) for name, x in rows.items()}
    return Observations(
        counts=jax.lax.stop_gradient(given["counts"]),
        designs={
            part: designs.get(part, jnp.ones((1, 1))).astype(dtype)[None] for part in family.parts
        },
        offsets={"count": given["offset"]} if "offset" in given else {},
        exposure=given.get("exposure"),
        weights=given.get("weights"),
        censored=given.get("censored"),
    )


def screen(family: Family, observations: Observations) -> tuple[Observations, Array]:
    """Observations with harmless values in place of bad ones, and whether none of those counted.

    Each array is mended from its own values alone, so one that a batch shares stays shared.
    """
    counts, weights = observations.counts, observations.weights
    exposure, censored = observations.exposure, observations.censored
    faults = []

    def mended(array: Array, good: Array = True) -> Array:
        good = good & jnp.isfinite(array)
        faults.append(~good.all(axis=2) if array.ndim == 3 else ~good)
        return jnp.where(good, array, 0)

    counts = mended(counts, (counts >= 0) & (counts == jnp.floor(counts)))
    designs = {part: mended(design) for part, design in observations.designs.items()}
    offsets = {part: mended(offset) for part, offset in observations.offsets.items()}
    if censored is not None:
        censored = mended(censored, (censored == 0) | (censored == 1)) == 1
    if exposure is not None:
        exposure = mended(exposure, exposure >= 0)
        faults.append((exposure == 0) & (counts > 0))
    if family.positive:
        faults.append((counts == 0) & (True if exposure is None else exposure > 0))
    faulty = reduce(jnp.logical_or, faults)
    if weights is not None:
        faulty = (faulty & (weights != 0)) | ~((weights >= 0) & (weights < jnp.inf))
        weights = mended(weights, weights >= 0)
    valid = ~faulty.any()
    # Ones are quick to fit in any family, so a bad dataset does not hold up the rest of a batch.
    counts = jnp.where(valid, counts, 1)
    return Observations(counts, designs, offsets, exposure, weights, censored), valid


def is_intercept(design: Array, weights: Array | None = None) -> Array:
    """Which columns of a (B, R, p) design are ones. The margin lets finite differences pass."""
    near_one = namespace(design).abs(design - 1) < 0.01
    if weights is not None:
        near_one = near_one | (weights == 0)[..., None]
    return near_one.all(axis=(0, 1))
