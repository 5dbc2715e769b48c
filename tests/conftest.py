import jax
import pytest


@pytest.fixture
def x64():
    """Double precision for tests that call the pure JAX functions directly."""
    with jax.enable_x64():
        yield
