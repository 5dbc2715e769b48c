"""A family from a log-probability function and its links."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp

from jaxcount.distributions import Distribution, static
from jaxcount.families.base import Family, Moments, Parameter, Start
from jaxcount.observations import PARTS, Array

Starts = Start | Sequence[Start]


class _Link(NamedTuple):
    inverse: Callable[[Array], Array]
    transform: Literal["identity", "exp", "expit"]  # the same function, as `Parameter` names it


_LINKS = {
    "log": _Link(jnp.exp, "exp"),
    "logit": _Link(jax.nn.sigmoid, "expit"),
    "identity": _Link(jnp.asarray, "identity"),
}


class _Custom(Distribution):
    function: Callable[..., Array] = static()
    parameters: tuple[Array, ...]

    def log_kernel(self, n: Array) -> Array:
        return self.function(*jnp.broadcast_arrays(n, *self.parameters))


def custom(
    name: str,
    log_prob: Callable[..., Array],
    links: Mapping[str, str | Callable[[Array], Array]],
    *,
    start: Starts | Callable[[Moments], Starts] | None = None,
    contains: Sequence[str] = (),
) -> Family:
    """Your own family, for use wherever a family's name is.

    Args:
        name: What tables call it. It cannot be that of a built-in family.
        log_prob: `log_prob(n, *parameters)`, elementwise, in JAX, with all its constants.
        links: For each parameter in order, the part that drives it ("count", and perhaps
            "dispersion" and "zero") and its link: "log", "logit", "identity", or a function from
            the linear predictor to the parameter.
        start: Linear predictors to start from, by part. Give several dicts for several starts, or
            a function of `Moments` that returns them.
        contains: The names of families that are its special cases, for likelihood-ratio tests.

    Raises:
        ValueError: If the links do not suit the parts or the function.
    """
    from jaxcount.families import FAMILIES

    if not isinstance(name, str) or not name or name.lower() in FAMILIES:
        raise ValueError(f"{name!r} cannot name your family. Choose a new name, such as 'my_nb'.")
    if not isinstance(links, Mapping) or "count" not in links or links.keys() - set(PARTS):
        raise ValueError(
            f"links={links!r} must give a link for the part 'count', and may give one for 'zero' "
            "and 'dispersion', such as {'count': 'log', 'dispersion': 'logit'}."
        )
    for part, link in links.items():
        if not callable(link) and link not in tuple(_LINKS):
            raise ValueError(
                f"There is no link {link!r} for the {part} part. Choose one of "
                f"{', '.join(_LINKS)}, or give a function from the predictor to the parameter."
            )
    parts, links = tuple(part for part in PARTS if part in links), dict(links)
    parameters = tuple(
        Parameter(f"link({label})", {part: 1}, "identity")
        if callable(link)
        else Parameter(label, {part: 1}, _LINKS[link].transform)
        for label, (part, link) in zip(_labels(log_prob, links), links.items(), strict=True)
    )
    family = Family(
        name=name,
        parts=parts,
        distribution=partial(_distribution, log_prob, links, parts),
        starts=partial(_starts, links, start),
        parameters=parameters,
        contains=(contains,) if isinstance(contains, str) else tuple(contains),
    )
    _check_elementwise(family)
    return family


def _labels(log_prob: Callable[..., Array], links: Mapping[str, Any]) -> list[str]:
    """The function's own names for its parameters, or the parts' where it has none."""
    signature = inspect.signature(log_prob)
    try:
        bound = signature.bind(None, *links).arguments
    except TypeError as error:
        raise ValueError(
            f"log_prob{signature} must take the count and then one parameter for each link: "
            f"{', '.join(links)}."
        ) from error
    names = {part: name for name, part in bound.items() if isinstance(part, str)}
    return [names.get(part, part) for part in links]


def _check_elementwise(family: Family) -> None:
    rows = jax.ShapeDtypeStruct((3,), jnp.result_type(float))
    try:
        distribution = jax.eval_shape(family.distribution, *[rows] * len(family.parts))
        result = jax.eval_shape(_Custom.log_kernel, distribution, rows)
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "JAX cannot trace log_prob. Write it with jax.numpy and jax.scipy in place of NumPy, "
            "SciPy and math, and with jnp.where in place of `if`."
        ) from error
    if getattr(result, "shape", None) != rows.shape:
        raise ValueError("log_prob must return one value for each count. Do not sum them.")


def _distribution(
    log_prob: Callable[..., Array], links: Mapping[str, Any], parts: tuple[str, ...], *at: Array
) -> Distribution:
    predictors = dict(zip(parts, at, strict=True))
    parameters = tuple(
        (link if callable(link) else _LINKS[link].inverse)(predictors[part])
        for part, link in links.items()
    )
    return _Custom(log_prob, parameters)  # type: ignore[call-arg]


def _starts(links: Mapping[str, Any], start: Any, moments: Moments) -> list[Start]:
    """The user's starts, filled up with a count part that is taken to be the mean, or its odds."""
    xp, mean = moments.xp, moments.mean
    usual = {part: 0.5 if link == "identity" else 0.0 for part, link in links.items()}
    usual["count"] = mean if links["count"] == "identity" else xp.log(mean)
    if start is None:
        others = [part for part in links if part != "count"]
        start = [{}, *({part: usual[part] + step} for part in others for step in (-2, 2))]
    given = start(moments) if callable(start) else start
    given = [given] if isinstance(given, Mapping) else list(given)
    if not given or not all(isinstance(x, Mapping) and x.keys() <= links.keys() for x in given):
        raise ValueError(
            f"A start must be a dict of linear predictors for some of: {', '.join(links)}."
        )
    return [
        {part: each.get(part, usual[part]) + xp.zeros_like(mean) for part in links}
        for each in given
    ]
