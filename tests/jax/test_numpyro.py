import jax
import numpy as np
import pytest
from scipy import stats

from jaxcount.distributions import NB2

numpyro = pytest.importorskip("numpyro")

from jaxcount.numpyro import Counts  # noqa: E402

MEANS = np.array([0.5, 3.0, 20.0])
REFERENCE = stats.nbinom(2, 2 / (2 + MEANS))


def test_it_is_a_pytree_with_the_distributions_values(x64):
    counts, y = Counts(NB2(MEANS, 0.5)), np.array([0, 4, 31])
    assert (counts.batch_shape, counts.event_shape, counts.is_discrete) == ((3,), (), True)
    through_jit = jax.jit(lambda each: each.log_prob(y))(counts)
    np.testing.assert_allclose(through_jit, REFERENCE.logpmf(y), rtol=1e-12)
    np.testing.assert_allclose([counts.mean, counts.variance], REFERENCE.stats(), rtol=1e-12)


def test_draws_take_numpyros_shapes_even_where_a_size_repeats():
    def model():
        with numpyro.plate("visits", 2000, dim=-3), numpyro.plate("sites", 3, dim=-2):
            return numpyro.sample("y", Counts(NB2(MEANS, 0.5)))

    draws = numpyro.handlers.seed(model, 0)()
    assert draws.shape == (2000, 3, 3)
    np.testing.assert_allclose(draws.mean(axis=0), np.tile(MEANS, (3, 1)), rtol=0.15)


def test_other_objects_are_refused():
    with pytest.raises(ValueError, match=r"jaxcount\.distributions"):
        Counts("nb2")
