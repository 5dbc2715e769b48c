"""Equal rows collapse into weights."""

import numpy as np

from jaxcount.core.design import is_constant
from jaxcount.observations import Array, Observations

_PROBE = 512  # rows that are looked at to see whether a design repeats itself
_MOST_KEPT = 0.25  # above this share, losing the shared design costs more than fewer rows save


def collapse(observations: Observations) -> Observations:
    """Merge rows that agree in everything, in plain samples and in shared designs of factors."""
    counts, designs, offsets, _, weights, censored, _ = observations
    varying = [array for array in (*designs.values(), *offsets.values()) if not is_constant(array)]
    patterns = _patterns(varying) if varying else (np.zeros(1, int), np.zeros(1, int))
    if patterns is None:
        return observations
    examples, codes = patterns
    kinds = len(examples) * (1 if censored is None else 2)
    if not varying and censored is None:
        counts, weights = tally(counts, weights)
        return observations._replace(counts=counts, weights=weights)
    if counts.max() * kinds >= 2**52:
        return observations
    kind = codes if censored is None else codes + len(examples) * censored
    keys, weights = tally(counts * kinds + kind, weights)
    if varying and keys.shape[1] > _MOST_KEPT * counts.shape[1]:
        return observations
    counts, kind = np.divmod(keys, kinds)
    rows = examples[kind.astype(int) % len(examples)]

    def on_rows(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {part: x if is_constant(x) else x[0][rows] for part, x in arrays.items()}

    censored = None if censored is None else kind >= len(examples)
    return Observations(
        counts, on_rows(dict(designs)), on_rows(dict(offsets)), None, weights, censored
    )


def _patterns(arrays: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """A row of each kind and each row's kind, if the arrays are shared and repeat themselves."""
    rows = arrays[0].shape[1]
    if rows < 32 or any(len(array) > 1 for array in arrays):
        return None
    tables = [array.reshape(rows, -1) for array in arrays]

    def digest(step: int) -> Array:
        mixer = np.random.default_rng(0)
        return sum(np.einsum("rp,p->r", x[::step], mixer.random(x.shape[1])) for x in tables)

    probe = digest(-(-rows // _PROBE))
    if len(np.unique(probe)) > (0.9 if rows > 20 * _PROBE else _MOST_KEPT) * len(probe):
        return None
    _, examples, codes = np.unique(digest(1), return_index=True, return_inverse=True)
    for start in range(0, rows, 8 * _PROBE):  # different rows can share a digest
        run = slice(start, start + 8 * _PROBE)
        if not all(np.array_equal(table[run], table[examples[codes[run]]]) for table in tables):
            return None
    return examples, codes


def tally(counts: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each dataset's distinct counts and their total weights, padded with weight 0."""
    datasets, rows = counts.shape
    if weights is None:
        exact = np.float32 if counts.max() <= 2**24 else counts.dtype  # narrower sorts faster
        ordered = counts.astype(exact)
        ordered.sort(axis=1)
    else:
        order = np.argsort(counts, axis=1)
        ordered = np.take_along_axis(counts, order, axis=1)
        weights = np.take_along_axis(np.broadcast_to(weights, counts.shape), order, axis=1)
    is_first = np.ones(counts.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    firsts = np.flatnonzero(is_first)
    if weights is None:
        totals = np.diff(firsts, append=counts.size)
    else:
        totals = np.add.reduceat(weights.ravel(), firsts)
    distinct = np.bincount(firsts // rows, minlength=datasets)
    filled = np.arange(distinct.max()) < distinct[:, None]
    values, frequencies = np.ones(filled.shape), np.zeros(filled.shape)
    values[filled], frequencies[filled] = ordered.ravel()[firsts], totals
    return values, frequencies
