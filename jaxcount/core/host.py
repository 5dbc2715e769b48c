"""Short JAX programs on NumPy's memory, each run whole by the thread that calls it.

They are too short to send to a GPU, or even to another thread as JAX's own CPU device does.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from math import prod
from typing import Any

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import subjaxprs
from jaxlib import xla_client

from jaxcount.observations import Array

_ALIGNMENT = 64  # bytes; XLA copies an array that is less well aligned
_COMPILER_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,  # processors without such vectors ignore it
    # The arrays are too small to share out among threads, or to send to a library.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_experimental_ynn_fusion_type": "",
}

# The primitives that XLA can compile into one function. Sorts, scatters and callbacks fail there.
_PLAIN = """
    abs add add_any and argmax argmin asinh bitcast_convert_type broadcast_in_dim ceil clamp
    concatenate cond convert_element_type copy cos custom_jvp_call digamma div dot_general
    dynamic_slice dynamic_update_slice eq erf erfc exp expm1 floor gather ge gt integer_pow iota
    is_finite jit le lgamma log log1p logistic lt max min mul ne neg not one_minus_square
    optimization_barrier or polygamma pow reduce_and reduce_max reduce_min reduce_or reduce_sum
    reshape rev round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign
    sin slice split sqrt square squeeze stack stop_gradient sub tanh transpose unstack while
"""

_making_device = threading.Lock()  # programs and arrays must all be on the same one


def compile_for_host(function: Callable, arguments: Sequence[Array]) -> Callable:
    """`function`, compiled in float64 for arguments like these, of which it uses up the first."""
    whole = jax.jit(function)

    def as_one_function(*arguments: Array) -> Array:
        # XLA's own mark for that. Otherwise it schedules each fusion, some on other threads.
        return set_xla_metadata(whole(*arguments), xla_cpu_small_call="true", inlineable="false")

    with on_host():
        is_plain = _primitives(whole.trace(*arguments).jaxpr.jaxpr) <= set(_PLAIN.split())
        program = jax.jit(as_one_function if is_plain else whole, donate_argnums=0)
        compiled = program.lower(*arguments).compile(_COMPILER_OPTIONS)

    def run(*arguments: Array) -> Array:
        config: Any = jax.config
        if is_plain and not (
            config.jax_disable_jit or config.jax_debug_nans or config.jax_debug_infs
        ):
            return compiled(*arguments)
        with on_host():  # slower, but a callback needs float64, and a trial step may overflow
            return compiled(*arguments)

    return run


def _primitives(jaxpr: Any) -> set[str]:
    own = {equation.primitive.name for equation in jaxpr.eqns}
    return own.union(*map(_primitives, set(subjaxprs(jaxpr))))


def shared_array(shape: tuple[int, ...], dtype: type) -> tuple[np.ndarray, Array]:
    """The same memory twice: for NumPy to write, and for a program to read."""
    raw = np.empty(prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    ours: np.ndarray = np.ndarray(shape, dtype, raw, offset=-raw.ctypes.data % _ALIGNMENT)
    with on_host() as device:
        theirs = jax.device_put(ours, device, may_alias=True)
    if theirs.unsafe_buffer_pointer() != ours.ctypes.data:
        raise RuntimeError(f"jaxcount cannot share memory with JAX {jax.__version__}.")
    return ours, theirs


@contextmanager
def on_host() -> Iterator[Any]:
    """Set aside the caller's transforms, mesh, debugging checks, precision and device."""
    with _making_device:
        device = _device()
    with (
        jax.core.eval_context(),
        nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None),
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.enable_x64(),
        jax.default_device(device),
    ):
        yield device


@cache
def _device() -> Any:
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    return client.local_devices()[0]
