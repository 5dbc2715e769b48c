"""What every count distribution offers."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.special.elementary import as_float


class Distribution:
    """A distribution on 0, 1, 2, ... and a pytree whose leaves are its annotated attributes.

    The log-probability is `log_kernel + log_base`. The fitting engine calls the two apart, on
    valid floating-point counts, and needs their first two derivatives to be right.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(init=False, eq=False)(cls)
        names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

        def rebuild(_: None, leaves: Any) -> Self:
            distribution = object.__new__(cls)
            vars(distribution).update(zip(names, leaves, strict=True))
            return distribution

        jax.tree_util.register_pytree_node(
            cls, lambda self: ([getattr(self, name) for name in names], None), rebuild
        )

    def log_kernel(self, n: Array) -> Array:
        """The part of log P(n) that is not in `log_base`."""
        raise NotImplementedError

    def log_base(self, n: Array) -> Array:
        """The part of log P(n) that depends on the count and the dispersion alone; 0 at n = 0.

        With a constant dispersion the engine evaluates it once for each distinct count.
        """
        return jnp.zeros_like(n)

    def log_prob(self, n: ArrayLike) -> Array:
        """log P(Y = n)."""
        n = as_float(n)
        possible = (n >= 0) & (n == jnp.floor(n)) & (n < jnp.inf)
        count = jnp.where(possible, n, 0.0)
        return jnp.where(possible, self.log_kernel(count) + self.log_base(count), -jnp.inf)

    def log_at_least(self, n: ArrayLike) -> Array:
        """log P(Y >= n), the likelihood of a right-censored count."""
        raise NotImplementedError

    def mean(self) -> Array:
        """E[Y]."""
        raise NotImplementedError

    def variance(self) -> Array:
        """Var[Y]."""
        raise NotImplementedError


def log_parameter(name: str, value: ArrayLike | None, log_value: ArrayLike | None) -> Array:
    """The logarithm of a parameter that was given on exactly one of the two scales."""
    if log_value is not None and value is None:
        return as_float(log_value)
    if value is not None and log_value is None:
        return jnp.log(as_float(value))
    raise ValueError(f"Give either {name} or log_{name}.")
