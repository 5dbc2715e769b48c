"""What every count distribution offers."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxcount.distributions import summed
from jaxcount.special.elementary import Pair, as_float

LARGEST_COUNT = 2.0**53
_BLOCK = 1024


def static(**options: Any) -> Any:
    """Marks a field as part of the pytree's structure, not a leaf: a function, for instance."""
    return dataclasses.field(metadata={"static": True}, **options)


def float_type(*trees: Any) -> np.dtype:
    """The floating type that the leaves promote to; integers and Python numbers adopt it."""
    return jnp.result_type(float, *jax.tree.leaves(trees))


def _cast(tree: Any, dtype: np.dtype) -> Any:
    def cast(leaf: Array) -> Array:
        floating = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return jnp.asarray(leaf, dtype) if floating else leaf

    return jax.tree.map(cast, tree)


def _pointwise(method: Callable[[Any, Array], Array]) -> Callable[[Any, ArrayLike], Array]:
    """Compiles a method of one argument, and gives NaN where a parameter or that is invalid."""

    @jax.jit
    @wraps(method)
    def compiled(self: "Distribution", x: Array, dtype_of: Array) -> Array:
        dtype = float_type(self, dtype_of)
        self, x = _cast(self, dtype), jnp.asarray(x, dtype)
        valid = self.is_valid()
        if valid.ndim == 0 and x.size > 16 * _BLOCK:  # in blocks, so that nodes stay in the cache
            blocks = jnp.pad(x.ravel(), (0, -x.size % _BLOCK)).reshape(-1, _BLOCK)
            result = lax.map(partial(method, self), blocks).ravel()[: x.size].reshape(x.shape)
        else:
            result = method(self, jnp.broadcast_to(x, jnp.broadcast_shapes(x.shape, valid.shape)))
        return jnp.where(valid & ~jnp.isnan(x), result, jnp.nan)

    @wraps(method)
    def call(self: "Distribution", *args: Any, **named: Any) -> Array:
        (x,) = (*args, *named.values())
        if isinstance(x, jax.Array):
            return compiled(self, x, x)
        # Through NumPy's float64, because JAX would wrap large integers round into 32 bits.
        floating = isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"
        return compiled(self, np.asarray(x, np.float64), x.dtype.type(0) if floating else 0.0)

    return call


class Distribution:
    """A distribution on 0, 1, 2, ... and a pytree whose leaves are its annotated attributes.

    A subclass defines `log_prob`, or else `log_kernel` and perhaps `log_base`, whose sum it is.
    The fitting engine calls those two apart, on valid floating-point counts, and needs their
    first two derivatives to be right. Everything else has a default, which a subclass with a
    better way replaces through `log_tails`, `moments` and `draw`.
    """

    def __init_subclass__(cls) -> None:
        needs_init = "__init__" not in vars(cls) and bool(cls.__annotations__)
        dataclasses.dataclass(init=needs_init, eq=False)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        names = [field.name for field in fields if field.name not in fixed]

        def flatten(self: Distribution) -> tuple[list, tuple]:
            return [getattr(self, x) for x in names], tuple(getattr(self, x) for x in fixed)

        def rebuild(structure: tuple, leaves: Any) -> Distribution:
            distribution = object.__new__(cls)
            vars(distribution).update(zip(fixed + names, (*structure, *leaves), strict=True))
            return distribution

        jax.tree_util.register_pytree_node(cls, flatten, rebuild)

    def log_kernel(self, n: Array) -> Array:
        """The part of log P(n) that is not in `log_base`."""
        if type(self).log_prob is Distribution.log_prob:
            raise NotImplementedError(f"{type(self).__name__} must define log_prob or log_kernel.")
        return self.log_prob(n)

    def log_base(self, n: Array) -> Array:
        """The part of log P(n) that depends on the count and the dispersion alone; 0 at n = 0.

        With a constant dispersion the engine evaluates it once for each distinct count.
        """
        return jnp.zeros_like(n)

    def is_valid(self) -> Array:
        """Where the parameters are valid, in their broadcast shape."""
        return ~jnp.isnan(self.log_kernel(jnp.ones((), float_type(self))))

    def summand(self) -> summed.Summand:
        """What the defaults sum."""
        bound = jnp.full(self.is_valid().shape, LARGEST_COUNT, float_type(self))
        return summed.Summand(lambda n: self.log_kernel(n) + self.log_base(n), bound, smooth=False)

    def log_tails(self, n: Array) -> Pair:
        """log P(Y < n) and log P(Y >= n), for whole n >= 1 to which the parameters broadcast."""
        return summed.log_tails(self.summand(), n)

    def moments(self) -> Pair:
        """The mean and the variance."""
        return summed.moments(self.summand())

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Draws of a shape to which the parameters broadcast."""
        return summed.draw(self.summand(), key, shape)

    @_pointwise
    def log_prob(self, n: Array) -> Array:
        """log P(Y = n)."""
        possible = (n >= 0) & (n == jnp.floor(n)) & (n < jnp.inf)
        count = jnp.where(possible, n, 0.0)
        return jnp.where(possible, self.log_kernel(count) + self.log_base(count), -jnp.inf)

    def _tails_at(self, n: Array) -> Pair:
        """`log_tails` for any whole or infinite n."""
        inside = (n > 0) & (n < jnp.inf)
        lower, upper = self.log_tails(lax.stop_gradient(jnp.where(inside, n, 1.0)))
        return (
            jnp.where(inside, lower, jnp.where(n > 0, 0.0, -jnp.inf)),
            jnp.where(inside, upper, jnp.where(n > 0, -jnp.inf, 0.0)),
        )

    @_pointwise
    def log_at_least(self, n: Array) -> Array:
        """log P(Y >= n), the likelihood of a right-censored count."""
        return self._tails_at(jnp.ceil(n))[1]

    @_pointwise
    def log_survival(self, n: Array) -> Array:
        """log P(Y > n)."""
        return self._tails_at(jnp.floor(n) + 1)[1]

    @_pointwise
    def cdf(self, n: Array) -> Array:
        """P(Y <= n)."""
        return jnp.exp(self._tails_at(jnp.floor(n) + 1)[0])

    @_pointwise
    def quantile(self, q: Array) -> Array:
        """The smallest possible count whose `cdf` is at least q, as a float; infinity at q = 1."""
        self, q = lax.stop_gradient((self, q))
        # The slack keeps quantile(cdf(n)) at n, whichever way the two were rounded.
        eps = jnp.finfo(q.dtype).eps
        slack = eps**0.75
        least_lower, most_upper = jnp.log(q) - slack, jnp.log(1 - q + eps / 2) + slack

        def probe(below: Array, above: Array) -> Array:
            return jnp.where(above == jnp.inf, 2 * below + 2, jnp.floor(below / 2 + above / 2))

        def is_open(below: Array, above: Array) -> Array:
            return (below < probe(below, above)) & (probe(below, above) < above)

        def narrow(bracket: Pair) -> Pair:
            below, above = bracket
            active, n = is_open(below, above), probe(below, above)
            lower, upper = self.log_tails(jnp.where(active, n + 1, 1.0))
            reached = jnp.where(q <= 0.5, lower > least_lower, upper <= most_upper)
            above = jnp.where(jnp.isnan(lower), jnp.nan, jnp.where(reached, n, above))
            return jnp.where(active & ~reached, n, below), jnp.where(active, above, bracket[1])

        below = jnp.where(q == 1, jnp.inf, -jnp.ones_like(q))
        start = below, jnp.where((q >= 0) & (q <= 1), jnp.inf, q * jnp.nan)
        return lax.while_loop(lambda bracket: is_open(*bracket).any(), narrow, start)[1]

    @partial(jax.jit, static_argnums=1)
    def _moment(self, index: int) -> Array:
        self = _cast(self, float_type(self))
        return jnp.where(self.is_valid(), self.moments()[index], jnp.nan)

    def mean(self) -> Array:
        """E[Y]."""
        return self._moment(0)

    def variance(self) -> Array:
        """Var[Y]."""
        return self._moment(1)

    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Random counts, as floats.

        The result has this `shape` if the parameters broadcast to it, and otherwise this shape
        followed by theirs.
        """
        return self._sample(key, tuple(np.atleast_1d(shape).tolist()))

    @partial(jax.jit, static_argnums=2)
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        self = lax.stop_gradient(_cast(self, float_type(self)))
        valid = self.is_valid()
        aligned = zip(valid.shape[::-1], shape[::-1], strict=False)
        if valid.ndim > len(shape) or any(own not in (1, asked) for own, asked in aligned):
            shape += valid.shape
        return jnp.where(valid, self.draw(key, shape), jnp.nan)


class Parametric(Distribution):
    """A distribution whose leaves broadcast, are NaN if invalid, and enter a smooth formula."""

    def is_valid(self) -> Array:
        return reduce(operator.and_, (~jnp.isnan(leaf) for leaf in jax.tree.leaves(self)))

    def summand(self) -> summed.Summand:
        return super().summand()._replace(smooth=True)


def log_parameter(name: str, value: ArrayLike | None, log_value: ArrayLike | None) -> Array:
    """The logarithm of a parameter that was given on exactly one of the two scales."""
    if log_value is not None and value is None:
        return as_float(log_value)
    if value is not None and log_value is None:
        return jnp.log(as_float(float(value) if isinstance(value, int) else value))
    raise ValueError(f"Give either {name} or log_{name}.")


def logit_parameter(pi: ArrayLike | None, logit: ArrayLike | None) -> Array:
    """The log-odds of a probability that was given on exactly one of the two scales."""
    if logit is not None and pi is None:
        return as_float(logit)
    if pi is not None and logit is None:
        return jnp.log(as_float(pi)) - jnp.log1p(-as_float(pi))
    raise ValueError("Give either pi or logit.")
