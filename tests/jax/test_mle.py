"""`core.mle` under JAX's transformations. Each program compiles for seconds, so they are few."""

import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcount as jc
from jaxcount.core import Status, mle, traced

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.results.FitWarning")

ROWS = 60
RANDOM = np.random.default_rng(0)
GROUP = np.arange(ROWS) % 3 == 0
DESIGN = np.c_[np.ones(ROWS), RANDOM.normal(size=ROWS), GROUP]
MEANS = np.exp(DESIGN @ [1.2, 0.4, -0.3])
COUNTS = RANDOM.negative_binomial(2, 2 / (2 + MEANS), (4, ROWS))
WEIGHTS = RANDOM.uniform(0.5, 2, ROWS)


def assert_as_eager(result, family, counts, design=DESIGN, tolerance=1e-6, **options):
    fit = jc.fit(counts=counts, design=design, family=family, **options)
    assert Status(int(result.status)).name.lower() == fit.status
    for name, column in (("coef", "estimate"), ("std_error", "std_error")):
        found = np.concatenate([getattr(result, name)[part] for part in fit.model.family.parts])
        np.testing.assert_allclose(found, fit.table()[column], rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(result.loglik, fit.loglik, rtol=tolerance, atol=1e-7)


def member(tree, index):
    return jax.tree.map(lambda array: array[index], tree)


def changed(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
    def test_float32_is_close_to_float64(self):
        result = self.variant(lambda y, x: mle("poisson", y, x))(COUNTS[0] * 1.0, DESIGN)
        chex.assert_type(jax.tree.leaves(result._replace(status=None)), jnp.float32)
        assert_as_eager(result, "poisson", COUNTS[0], tolerance=1e-5)


def test_repeated_calls_are_traced_once(monkeypatch):
    chex.clear_trace_counter()
    monkeypatch.setattr(traced, "estimate", chex.assert_max_traces(traced.estimate, n=1))
    for counts in COUNTS * 1.0:
        assert mle("poisson", counts, DESIGN).status == Status.OK


def test_a_count_too_large_for_int32_does_not_wrap_round():
    result = mle("poisson", np.full(ROWS, 2**33), DESIGN)
    np.testing.assert_allclose(result.coef["count"], [33 * np.log(2), 0, 0], atol=1e-4)


@pytest.fixture(scope="module")
def run(quick_jit):
    """One program: NB2 fits of many counts and weights on a shared design, and their gradient."""

    def loss(design, weights, counts):
        fits = jax.vmap(lambda y, w: mle("nb2", y, design, weights=w))(counts, weights)
        # It is NaN for a failed member, and so is the cotangent that is sent back to it.
        return ((fits.coef["count"] / fits.std_error["count"])[:, 1] * fits.loglik).sum(), fits

    compiled = quick_jit(jax.grad(loss, (0, 1), has_aux=True))

    def call(counts, weights=WEIGHTS, design=DESIGN):
        counts, weights = (np.broadcast_to(x, COUNTS.shape) * 1.0 for x in (counts, weights))
        with jax.enable_x64():
            return jax.device_get(compiled(design, weights, counts))

    return call


def test_each_status_is_reported_as_by_fit(run):
    counts = [COUNTS[0], RANDOM.binomial(12, MEANS / 12), COUNTS[1] * ~GROUP, 0 * COUNTS[0]]
    gradients, fits = run(counts)
    assert fits.status.tolist() == [0, 1, 2, 3]
    for index, each in enumerate(counts):
        assert_as_eager(member(fits, index), "nb2", each, weights=WEIGHTS)
    chex.assert_tree_all_finite((gradients, fits.working_coef))
    variances = np.diagonal(fits.covariance, axis1=1, axis2=2)
    np.testing.assert_allclose(variances[:, :3], fits.std_error["count"] ** 2)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1, 0.5])
def test_bad_members_fail_and_leave_the_others_gradient_alone(run, bad):
    counts = [COUNTS[0], changed(COUNTS[1], 5, bad), COUNTS[2], 0 * COUNTS[0]]
    weights = changed(np.tile(WEIGHTS, (4, 1)), (2, 9), -abs(bad))
    (by_design, by_weights), fits = run(counts, weights)
    assert fits.status.tolist() == [0, 4, 4, 3]
    assert np.isnan(np.c_[fits.coef["count"], fits.loglik][1:3]).all()
    np.testing.assert_allclose(4 * by_design, run(COUNTS[0])[0][0], rtol=1e-9)
    assert not by_weights[1:].any()


def test_a_row_of_weight_0_may_hold_anything(run):
    weights = changed(WEIGHTS, 5, 0)
    gradients, fits = run(changed(COUNTS[0], 5, np.nan), weights, changed(DESIGN, 5, np.inf))
    assert_as_eager(member(fits, 0), "nb2", COUNTS[0], weights=weights)
    chex.assert_tree_all_finite(gradients)
    assert (run(COUNTS, design=changed(DESIGN, 5, np.inf))[1].status == 4).all()


@pytest.mark.parametrize("case", ["weight 0", "separation", "aliased", "ill-conditioned"])
def test_gradient_by_a_weight_matches_finite_differences(run, case):
    year = 2000 + np.arange(ROWS) % 20
    design = {
        "aliased": np.c_[DESIGN[:, :2], 2 * DESIGN[:, 1]],
        "ill-conditioned": np.c_[np.ones(ROWS), year, year**2],
    }.get(case, DESIGN)
    counts = COUNTS[0] * ~GROUP if case == "separation" else COUNTS[0]
    weight = float(case != "weight 0")
    step = 8e-2 if case == "ill-conditioned" else 5e-3  # short steps there measure rounding
    weights = [changed(WEIGHTS, 4, weight + k * step) for k in range(4)]
    (_, by_weights), fits = run(counts, weights, design)
    assert_as_eager(member(fits, 0), "nb2", counts, design, weights=weights[0])
    losses = (fits.coef["count"] / fits.std_error["count"])[:, 1] * fits.loglik
    assert by_weights[0, 4] == pytest.approx(losses @ [-11, 18, -9, 2] / 6 / step, rel=1e-5)


def test_vmap_over_designs_inside_a_scan_of_warm_starts(x64, quick_jit):
    designs, ridges = DESIGN * np.array([[1, 1, 1], [1, 2, -1]])[:, None], np.array([30.0, 3, 0])

    def path(counts, design):
        def step(start, ridge):
            fit = mle("poisson", counts, design, ridge=ridge, start=start, exposure=2.0)
            return fit.working_coef, fit

        return jax.lax.scan(step, {"count": jnp.zeros(3)}, ridges)[1]

    both = jax.vmap(jax.vmap(path, (None, 0)))
    fits = quick_jit(both)(COUNTS[:2], np.stack([designs, designs[::-1]]))
    for i, j, k in np.ndindex(2, 2, 3):
        options = {"design": designs[i ^ j], "exposure": np.full(ROWS, 2.0), "ridge": ridges[k]}
        fit = jc.fit(counts=COUNTS[i], family="poisson", **options)
        np.testing.assert_allclose(fits.coef["count"][i, j, k], fit.table().estimate, atol=1e-8)


def test_hessian_of_quasipoisson_standard_errors(x64, quick_jit):
    moves = RANDOM.normal(size=(2, ROWS))

    def std_error(t):
        options = {"offset": t[0] * moves[0], "weights": WEIGHTS + t[1] * moves[1]}
        fit = mle("quasipoisson", COUNTS[0], DESIGN, **options)
        return fit.std_error["count"][1], fit

    def gradient(t):
        slope, fit = jax.grad(std_error, has_aux=True)(t)
        return slope, (slope, fit)

    run = quick_jit(jax.jacfwd(gradient, has_aux=True))
    hessian, (slope, fit) = run(np.zeros(2))
    assert_as_eager(fit, "quasipoisson", COUNTS[0], weights=WEIGHTS)
    for index, move in enumerate(1e-5 * np.eye(2)):
        (_, (up, above)), (_, (down, below)) = run(move), run(-move)
        change = (above.std_error["count"] - below.std_error["count"])[1]
        np.testing.assert_allclose(slope[index], change / 2e-5, rtol=1e-5)
        np.testing.assert_allclose(hessian[index], (up - down) / 2e-5, rtol=1e-5)


SHARDED = """
import sys, jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxcount.core import mle

assert not {"pandas", "optax", "jaxopt"} & sys.modules.keys()
counts = np.arange(40).reshape(4, 10)
spread = NamedSharding(Mesh(np.array(jax.devices()), ("fits",)), PartitionSpec("fits"))
fit = lambda y, shift: mle("poisson", y, offset=shift).coef["count"][0]
run = jax.jit(jax.vmap(jax.value_and_grad(fit, 1), (0, None)))
compiled = run.lower(jax.device_put(counts, spread), 0.0).compile()
coef, slope = compiled(jax.device_put(counts, spread), 0.0)
assert len(coef.addressable_shards) == 2 and coef.addressable_shards[0].data.shape == (2,)
assert "callback" not in compiled.as_text() and not jax.config.jax_enable_x64
np.testing.assert_allclose([coef, slope], [np.log(counts.mean(axis=1)), [-1] * 4], rtol=1e-5)
"""


def test_a_sharded_batch_stays_sharded():
    settings = {
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_X64": "0",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    subprocess.run([sys.executable, "-c", SHARDED], env=os.environ | settings, check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": COUNTS}, "use jax.vmap"),
        ({"design": DESIGN[1:]}, "a row for each of the 60 counts"),
        ({"design": DESIGN[:, 0]}, "Give a matrix"),
        ({"weights": WEIGHTS[:, None]}, "weights has shape"),
        ({"zero": DESIGN}, "no 'zero' part"),
        ({"ridge": {"zero": 1}}, "no 'zero' part"),
        ({"ridge": [1, 2]}, "each of its 3 columns"),
        ({"family": "poison"}, "Did you mean"),
    ],
)
def test_wrong_shapes_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mle(**{"family": "poisson", "counts": COUNTS[0], "design": DESIGN} | options)
