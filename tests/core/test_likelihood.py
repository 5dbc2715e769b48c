"""The assembled gradient and information against autodiff of a likelihood written out in full."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from numpy.testing import assert_allclose

from jaxcount.core.likelihood import Likelihood
from jaxcount.families import FAMILIES
from jaxcount.observations import PARTS, Observations


def zinb_loglik(coefficients, counts, weights, offset, designs):
    pieces = jnp.split(coefficients, np.cumsum([design.shape[1] for design in designs])[:-1])
    count, zero, dispersion = (x @ piece for x, piece in zip(designs, pieces, strict=True))
    size, share = jnp.exp(-dispersion), jax.nn.sigmoid(zero)
    drawn = stats.nbinom.pmf(counts, size, size / (size + jnp.exp(count + offset)))
    return (weights * jnp.log(share * (counts == 0) + (1 - share) * drawn)).sum()


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_shared_own_and_constant_arrays_in_any_blocks(seed):
    rng = np.random.default_rng(seed)
    datasets, rows = [(3, 25), (70, 2_300), (900, 90), (1, 70_000)][seed % 4]

    def some_shape():
        return rng.choice([1, datasets]), rng.choice([1, rows, rows])

    counts = rng.poisson(2, (datasets, rows)).astype(float)
    designs = {part: rng.normal(size=(*some_shape(), rng.integers(1, 4))) for part in PARTS}
    offset = rng.normal(0, 0.3, some_shape())
    weights = rng.integers(0, 3, (some_shape()[0], rows)).astype(float) if seed % 3 else None
    observations = Observations(counts, designs, {"count": offset}, weights=weights)
    likelihood = Likelihood(FAMILIES["zinb"], observations)
    size = sum(design.shape[2] for design in designs.values())

    def of_dataset(array, dataset):
        return np.broadcast_to(array[dataset % len(array)], (rows, *array.shape[2:]))

    @jax.jit
    def expected(*point):
        return *jax.value_and_grad(zinb_loglik)(*point), -jax.hessian(zinb_loglik)(*point)

    for members in (np.arange(datasets), rng.integers(datasets, size=datasets + 2)):
        coefficients = rng.normal(0, 0.3, (size, len(members)))
        found = likelihood(coefficients, members)
        for at in (0, len(members) // 2, -1):
            own = [of_dataset(design, members[at]) for design in designs.values()]
            given = counts, np.ones((1, 1)) if weights is None else weights, offset
            with jax.enable_x64():
                right = expected(
                    coefficients[:, at], *(of_dataset(x, members[at]) for x in given), own
                )
            for ours, theirs in zip(found, right, strict=True):
                assert_allclose(ours[..., at], theirs, rtol=1e-8, atol=1e-9 * rows)
