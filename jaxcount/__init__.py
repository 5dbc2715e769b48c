"""Count models in JAX."""
