import functools

import jax
import pytest


@pytest.fixture(scope="session")
def quick_jit():
    """`jax.jit` without the optimisations, as these programs take longer to compile than to run."""
    return functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
