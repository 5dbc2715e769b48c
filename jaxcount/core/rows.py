"""Each row's log-likelihood and its derivatives by the linear predictors: the only compiled code.

Rows go through one fixed-size buffer, whatever the dataset or design that they come from, so a
function is compiled once and for all. A loop over the tiles in use keeps small calls cheap.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxlib import xla_client

from jaxcount.core.backend import namespace
from jaxcount.observations import Array

# No powers of two: buffers a multiple of 4 KB apart contend for the same lines of the cache.
CAPACITY = 64_000  # rows a call
_COSTLY_CAPACITY = 8_000  # a call clears all its outputs, however few rows it has
_TILE, _COSTLY_TILE = 2000, 80  # whole numbers of vectors
_LARGE_BLOCK = 30 * 2**20  # bytes; glibc's mmap threshold adapts up to 32 MB
_COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # processors without such vectors ignore it
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # a tile is too small to share out
}

RowFunction = Callable[..., Array]  # (counts, *predictors) -> one value a row

_scratch = threading.local()
_making_host = threading.Lock()  # a second device would compile the kernels again


def pairs(size: int) -> list[tuple[int, int]]:
    """The order in which second derivatives are listed."""
    return list(combinations_with_replacement(range(size), 2))


def differentiate(function: RowFunction, counts: Array, *predictors: Array) -> list[Array]:
    """The value, then each first derivative, then each of the `pairs`, by nested scalar jvps."""

    def along(inner: Callable, index: int) -> Callable:
        def with_slope(*point: Array) -> tuple:
            def vary(value: Array) -> Array:
                return inner(*point[:index], value, *point[index + 1 :])

            return jax.jvp(vary, (point[index],), (jnp.ones_like(point[index]),))

        return with_slope

    def at(*point: Array) -> Array:
        return function(counts, *point)

    if not predictors:
        return [at()]
    slopes, curvatures = [], []
    for first, second in pairs(len(predictors)):
        (value, slope), (_, curvature) = along(along(at, first), second)(*predictors)
        curvatures.append(curvature)
        if first == second:
            slopes.append(slope)
    return [value, *slopes, *curvatures]


def _weighted(function: RowFunction, counts: Array, weights: Array, *predictors: Array) -> list:
    derivatives = differentiate(function, counts, *predictors)
    return [jnp.where(weights == 0, 0, weights * derivative) for derivative in derivatives]


def row_derivatives(
    function: RowFunction,
    counts: Array,
    weights: Array | None,
    predictors: Sequence[Array],
    costly: bool = False,
) -> list[Array]:
    """`differentiate` times the weights, for arrays that broadcast. Weight 0 gives exactly 0."""
    arrays = [counts, 1.0 if weights is None else weights, *predictors]
    if namespace(counts) is not np:
        return _weighted(function, *jnp.broadcast_arrays(*arrays))
    tiled = _compiled(_weighted, function)
    if not costly:
        return _run(tiled, arrays, _TILE, CAPACITY)
    counts, weights, *predictors = np.broadcast_arrays(*arrays)
    used = np.flatnonzero(weights)
    # A tile may loop as long as its largest count needs. NumPy radix-sorts 16 bits.
    used = used[np.minimum(counts.take(used), 2**16 - 1).astype(np.uint16).argsort(kind="stable")]
    arrays = [array.take(used) for array in (counts, weights, *predictors)]
    results = _run(tiled, arrays, _COSTLY_TILE, _COSTLY_CAPACITY)
    spread = np.zeros((len(results), weights.size))
    spread[:, used] = results
    return list(spread.reshape(len(results), *weights.shape))


def map_rows(function: Callable[..., Sequence[Array]], *arrays: Array) -> list[np.ndarray]:
    """Apply an elementwise JAX function to NumPy arrays in float64, compiling it once only.

    `function` returns a sequence of arrays, and must be the same object from call to call.
    """
    return _run(_compiled(function), arrays, _COSTLY_TILE, CAPACITY)


@cache
def _compiled(function: Callable, *leading: Callable) -> Callable:
    on_tile = jax.jit(lambda tile: list(function(*leading, *tile)))  # so that it is traced once

    def tiled(buffer: Array, tiles: Array) -> list[Array]:
        def fill(index: Array, outputs: list[Array]) -> list[Array]:
            place = {"index": index, "axis": 0, "allow_negative_indices": False}
            tile = [jax.lax.dynamic_index_in_dim(rows, keepdims=False, **place) for rows in buffer]
            return [
                jax.lax.dynamic_update_index_in_dim(output, result.astype(output.dtype), **place)
                for output, result in zip(outputs, on_tile(tile), strict=True)
            ]

        shapes = jax.eval_shape(on_tile, [rows[0] for rows in buffer])
        empty = [jax.lax.empty(buffer[0].shape, buffer[0].dtype) for _ in shapes]
        return jax.lax.fori_loop(0, tiles, fill, empty)

    return jax.jit(tiled, compiler_options=_COMPILER_OPTIONS)


def _buffers(count: int) -> list[np.ndarray]:
    """This thread's input buffers, staggered, and aligned so that XLA reads them in place."""
    buffers = vars(_scratch).setdefault("buffers", [])
    if not buffers:
        # Until glibc has freed one large block, it returns each call's outputs to the system, and
        # faulting them in again takes longer than the arithmetic. This block is never touched.
        np.empty(_LARGE_BLOCK, np.uint8)
    while len(buffers) < count:
        raw = np.ones(CAPACITY + 512)
        start = (320 * len(buffers) - raw.ctypes.data) % 4096 // 8
        buffers.append(raw[start : start + CAPACITY])
    return buffers[:count]


@cache
def _host() -> Any:
    """A CPU device of our own, which runs each call on the thread that makes it.

    These calls are too short to send to a GPU, or even to another thread as JAX's own CPU does.
    """
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    return client.local_devices()[0]


def _run(tiled: Callable, arrays: Sequence[Array], tile: int, capacity: int) -> list[np.ndarray]:
    rows = np.broadcast(*arrays)
    if rows.size > capacity:
        flat = [np.broadcast_to(array, rows.shape).ravel() for array in arrays]
        pieces = [
            _run(tiled, [array[start : start + capacity] for array in flat], tile, capacity)
            for start in range(0, rows.size, capacity)
        ]
        return [np.concatenate(piece).reshape(rows.shape) for piece in zip(*pieces, strict=True)]
    tiles = -(-rows.size // tile)
    buffers = _buffers(len(arrays))
    for buffer, array in zip(buffers, arrays, strict=True):
        buffer[: rows.size].reshape(rows.shape)[...] = array
        buffer[rows.size : tiles * tile] = buffer[0]  # leftovers could prolong a function's loops
    with _making_host:
        host = _host()
    off_mesh = nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None)
    with off_mesh, jax.enable_x64(), jax.default_device(host):
        outputs = tiled([buffer[:capacity].reshape(-1, tile) for buffer in buffers], tiles)
    return [np.asarray(output).ravel()[: rows.size].reshape(rows.shape) for output in outputs]
