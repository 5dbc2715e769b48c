"""The control flow that lets one solver run both eagerly on NumPy arrays and traced by JAX.

Run eagerly, the solver needs no compiling, takes any shape and drops fits as they finish. Traced,
it is a pure function that JAX can transform. Arrays of a batch hold its members on the last axis.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.observations import Array

T = TypeVar("T")


def namespace(array: Array) -> Any:
    """numpy or jax.numpy, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray | np.generic) else jnp


def repeat(xp: Any, times: int, step: Callable[[Any, T], T], state: T) -> T:
    """Apply `step(index, state)` for each index below `times`."""
    if xp is not np and times > 1:
        return jax.lax.fori_loop(0, times, step, state)
    for index in range(times):
        state = step(index, state)
    return state


def runs(xp: Any, length: int, most: int) -> list[slice]:
    """Slices of at most `most` that cover `length`. JAX takes it whole, and does its own."""
    step = most if xp is np else length
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def if_any(needed: Array, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()`, or `otherwise` where that is known to be as good because nothing is `needed`."""
    return otherwise if namespace(needed) is np and not needed.any() else compute()


def overwrite(ufunc: str, array: Array, *others: Array) -> Array:
    """An elementwise function of a temporary array, in its own memory if it is NumPy's."""
    if namespace(array) is np:
        return getattr(np, ufunc)(array, *others, out=array)
    return getattr(jnp, ufunc)(array, *others)


def take(tree: T, members: Array) -> T:
    """The chosen members of every array in `tree`. An array with one member is shared by all."""
    return jax.tree.map(lambda array: array.take(members, axis=-1, mode="clip"), tree)


def members_of(mask: Array) -> Array:
    """The places of the members to work on: those in `mask`, or all where shapes must be static."""
    return np.flatnonzero(mask) if namespace(mask) is np else jnp.arange(len(mask))


def put(tree: T, members: Array, values: T) -> T:
    """`tree` with new values for the members that `members_of` chose."""
    if namespace(members) is not np:
        return values

    def merged(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        old = old.copy()
        old[..., members] = new
        return old

    return jax.tree.map(merged, tree, values)


def choose(condition: Array, chosen: T, otherwise: T) -> T:
    """For each member, its values from one of two trees."""
    xp = namespace(condition)
    return jax.tree.map(lambda a, b: a if a is b else xp.where(condition, a, b), chosen, otherwise)


def until_done(step: Callable[[Any], Any], state: Any, result: Callable[[Any], T]) -> T:
    """Apply `step` to each member of `state` until its `done` field is true, for its `result`."""
    if namespace(state.done) is not np:
        return result(
            jax.lax.while_loop(
                lambda state: ~state.done.all(),
                lambda state: choose(state.done, state, step(state)),
                state,
            )
        )
    places, finished = np.arange(len(state.done)), []
    while len(leaving := np.flatnonzero(state.done)) < len(places):
        if len(leaving):
            finished.append(take((places, result(state)), leaving))
            places, state = take((places, state), np.flatnonzero(~state.done))
        state = step(state)
    if not finished:
        return result(state)
    places, results = jax.tree.map(
        lambda *pieces: np.concatenate(pieces, axis=-1), *finished, (places, result(state))
    )
    return take(results, np.argsort(places))
