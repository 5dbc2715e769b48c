"""Run an elementwise JAX function on NumPy arrays of any shape, compiling it once only.

Rows go through fixed-size buffers, whatever the dataset or design that they come from. A loop over
the tiles in use keeps small calls cheap.
"""

import threading
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcount.core.backend import runs
from jaxcount.core.host import compile_for_host, on_host, shared_array
from jaxcount.observations import Array


class Tiling(NamedTuple):
    tile: int  # rows, a whole number of vectors
    capacity: int  # rows a call; no multiple of 512, as arrays 4 KB apart contend for the cache


CAPACITY = 66_000  # fewer rows make threads contend for the GIL, and more for the cache
_LARGE_BLOCK = 30 * 2**20  # bytes; glibc's mmap threshold adapts up to 32 MB

_kernels: dict[tuple, "Kernel"] = {}
_compiling = threading.RLock()
_this_thread = threading.local()


def kernel_of(function: Callable, leading: tuple, inputs: int, tiling: Tiling) -> "Kernel":
    """The kernel for `function(*leading, stack)`, which returns arrays with the rows last."""
    key = function, leading, inputs, tiling
    if key not in _kernels:
        with _compiling:
            if key not in _kernels:  # another thread may have compiled it meanwhile
                _kernels[key] = Kernel(lambda stack: [*function(*leading, stack)], inputs, tiling)
    return _kernels[key]


class Kernel:
    """Call it with arrays that broadcast, for the function's results in float64, stacked.

    To spare a copy, write the arrays in its `slots` instead, and `run` it.
    """

    def __init__(self, function: Callable[..., list[Array]], inputs: int, tiling: Tiling) -> None:
        on_tile = jax.jit(function)  # so that it is traced once
        with on_host():
            results = jax.eval_shape(on_tile, np.ones((inputs, tiling.tile)))
        self.tiling, self.outputs = tiling, sum(prod(result.shape[:-1]) for result in results)
        self._form = inputs, self.outputs, tiling
        self._program = compile_for_host(_tile_loop(on_tile), self._buffers().arguments)

    def __call__(self, *arrays: Array) -> np.ndarray:
        rows, capacity = np.broadcast(*arrays), self.tiling.capacity
        if rows.size <= capacity:
            slots = self.slots(rows.shape)
            for index, array in enumerate(arrays):
                slots[index] = array
            return self.run(rows.shape)
        flat = [np.broadcast_to(array, rows.shape).ravel() for array in arrays]
        results = np.empty((self.outputs, rows.size))
        for piece in runs(np, rows.size, capacity):
            results[:, piece] = self(*(array[piece] for array in flat))
        return results.reshape(-1, *rows.shape)

    def slots(self, shape: Sequence[int], ones: int | None = None) -> np.ndarray:
        """This thread's input arrays, stacked. The one at index `ones` is ready, and all 1."""
        buffers, size = self._buffers(), prod(shape)
        if ones is None:
            buffers.ones = None, 0
        elif buffers.ones[0] != ones or buffers.ones[1] < size:
            buffers.inputs[ones, :size], buffers.ones = 1, (ones, size)
        return buffers.inputs[:, :size].reshape(len(buffers.inputs), *shape)

    def run(self, shape: Sequence[int]) -> np.ndarray:
        buffers, size = self._buffers(), prod(shape)
        if spare := -size % self.tiling.tile:  # leftovers could prolong the function's loops
            buffers.inputs[:, size : size + spare] = buffers.inputs[:, :1]
        buffers.tiles[0] = (size + spare) // self.tiling.tile
        results = buffers.arguments[0] = self._program(*buffers.arguments)
        stacked = np.asarray(results).reshape(self.outputs, -1)
        return stacked[:, :size].reshape(self.outputs, *shape)

    def _buffers(self) -> "_Buffers":
        known: dict[Any, _Buffers] = vars(_this_thread)
        buffers = known.get(self._form)
        if buffers is None or buffers.arguments[0].is_deleted():  # by a run that Ctrl-C cut short
            buffers = known[self._form] = _Buffers(*self._form)
        return buffers


class _Buffers:
    """XLA reads the inputs in place, and writes over its last outputs unless NumPy views them."""

    def __init__(self, inputs: int, outputs: int, tiling: Tiling) -> None:
        # Until glibc has freed one large block, it returns temporary arrays to the system, and
        # faulting them in again takes longer than the arithmetic. This block is never touched.
        np.empty(_LARGE_BLOCK, np.uint8)
        tiles = tiling.capacity // tiling.tile, tiling.tile
        tiled, given = shared_array((inputs, *tiles), np.float64)
        self.inputs = tiled.reshape(inputs, tiling.capacity)
        self.ones: tuple[int | None, int] = None, 0  # the input that holds ones, and how many
        self.tiles, in_use = shared_array((1,), np.int64)
        self.arguments = [shared_array((outputs, *tiles), np.float64)[1], given, in_use]


def _tile_loop(function: Callable[..., list[Array]]) -> Callable:
    forwards: dict[str, Any] = {"allow_negative_indices": False}

    def loop(outputs: Array, inputs: Array, tiles: Array) -> Array:
        tile = inputs.shape[2]

        def fill(index: Array, outputs: Array) -> Array:
            stack, row = jax.lax.dynamic_index_in_dim(inputs, index, 1, False, **forwards), 0
            for result in function(stack):
                result = result.astype(outputs.dtype).reshape(-1, 1, tile)
                outputs = jax.lax.dynamic_update_slice(outputs, result, (row, index, 0), **forwards)
                row += len(result)
            return outputs

        return jax.lax.fori_loop(0, tiles[0], fill, outputs)

    return loop
