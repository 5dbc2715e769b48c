"""The arrays that the engine fits: the one type that the data layer and the core share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Array = Any  # a NumPy array under `fit`, a JAX array under `core.mle`

PARTS = ("count", "zero", "dispersion")


class Observations(NamedTuple):
    """B datasets of R rows each.

    Any axis of length 1 is shared: a design of shape (1, R, p) serves every dataset, and one of
    shape (1, 1, 1) is a lone intercept. Padding rows have weight 0 and finite values.
    """

    counts: Array  # (B, R)
    designs: Mapping[str, Array]  # part -> (B, R, p)
    offsets: Mapping[str, Array]  # part -> (B, R), for the parts that have one
    exposure: Array | None = None  # (B, R); a row with exposure 0 adds nothing to a fit
    weights: Array | None = None  # (B, R) frequencies
    censored: Array | None = None  # (B, R), true where the count is a lower bound
    cluster: Array | None = None  # (B, R) codes from 0
