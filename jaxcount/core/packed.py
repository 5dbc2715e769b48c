"""A solver's loop with its own arithmetic compiled, for batches that repay the compiling.

The state is packed in one matrix, with a column for each member. A step is then a few long calls
that release the GIL, where NumPy would make hundreds of short ones.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcount.core.backend import runs, until_done
from jaxcount.core.tiles import Tiling, kernel_of
from jaxcount.observations import Array

_TILING = Tiling(200, 8_200)


class _Form(NamedTuple):
    """How to make a tree of arrays from the rows of a matrix."""

    structure: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...]  # shapes, less the members' axis

    @classmethod
    def of(cls, tree: Any) -> "_Form":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple((leaf.shape[:-1], leaf.dtype) for leaf in leaves))

    def unpack(self, matrix: Array) -> Any:
        leaves, row = [], 0
        for shape, dtype in self.leaves:
            leaf = matrix[row : row + prod(shape)].reshape(*shape, matrix.shape[1])
            leaves.append(leaf if leaf.dtype == dtype else leaf.astype(dtype))
            row += prod(shape)
        return jax.tree.unflatten(self.structure, leaves)


class _Packed(NamedTuple):
    matrix: np.ndarray

    @property
    def done(self) -> np.ndarray:
        return self.matrix[-1] != 0


def until_done_packed(
    ask: Callable[[Any], Any], update: Callable[[Any, Any], Any], state: Any
) -> Any:
    """The last state of `until_done`, where a step is `update(state, ask(state))`.

    `update` is compiled once for each form of state, so it must be the same object each time.
    `done` must be the state's last field.
    """
    form = _Form.of(state)

    def step(packed: _Packed) -> _Packed:
        state = form.unpack(packed.matrix)
        answer = ask(state)
        answers = _pack(answer)
        inputs = len(packed.matrix) + len(answers)
        kernel = kernel_of(_on_tile, (update, _Form.of((state, answer))), inputs, _TILING)
        matrix = np.empty_like(packed.matrix)
        for piece in runs(np, matrix.shape[1], _TILING.capacity):
            shape = (piece.stop - piece.start,)
            np.concatenate([packed.matrix[:, piece], answers[:, piece]], out=kernel.slots(shape))
            matrix[:, piece] = kernel.run(shape)
        return _Packed(matrix)

    return form.unpack(until_done(step, _Packed(_pack(state)), lambda packed: packed.matrix))


def _pack(tree: Any) -> np.ndarray:
    rows = [leaf.reshape(-1, leaf.shape[-1]) for leaf in jax.tree.leaves(tree)]
    return np.concatenate(rows, dtype=np.float64)


def _on_tile(update: Callable[[Any, Any], Any], form: _Form, tile: Array) -> list[Array]:
    return jax.tree.leaves(update(*form.unpack(tile)))
