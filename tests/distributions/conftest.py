import jax
import pytest


@pytest.fixture
def quick_compile():
    """Skips the code optimiser, which takes most of the time of tests on small arrays."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
