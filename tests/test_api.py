import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxcount as jc

DATA = {"y": [0, 3, 1, 0, 7, 2, 5, 1], "x": [0.1, 0.5, 0.2, 0.3, 0.9, 0.4, 0.8, 0.1]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "posson"}, "Did you mean 'poisson'"),
        ({"family": "poisson", "zero": "~ x"}, "has no zero part"),
        ({"family": "zip", "dispersion": "~ x"}, "has no dispersion part"),
        ({"cov": "robust"}, "hc0"),
        ({"cov": "cluster"}, "needs cluster="),
        ({"scale": "deviance"}, "quasipoisson"),
        ({"family": "truncated_nb"}, "row"),
    ],
)
def test_options_that_would_be_ignored_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jc.fit("y ~ x", DATA, **options)


def test_an_unknown_keyword_lists_the_known_ones():
    with pytest.raises(TypeError, match="weights"):
        jc.fit("y ~ x", DATA, weight="x")


def test_fits_are_float64_whatever_the_callers_setting():
    assert not jax.config.jax_enable_x64
    fit = jc.fit(counts=DATA["y"], family="poisson")
    assert fit.table().estimate.item() == pytest.approx(np.log(19 / 8), abs=1e-14)
    assert not jax.config.jax_enable_x64


def test_importing_changes_no_jax_setting():
    script = (
        "import jax; before = dict(jax.config.values); import jaxcount as jc\n"
        "jc.fit, jc.core.mle, jc.distributions.GNB\n"
        "assert all(jax.config.values[name] == value for name, value in before.items())"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_new_shape_compiles_nothing(caplog):
    random = np.random.default_rng(0)
    jc.fit("y ~ x", DATA)
    with jax.log_compiles():
        for rows, columns in [(50, 3), (5000, 9), (40_000, 2)]:
            counts, design = random.poisson(2, (rows, 3)), random.normal(size=(rows, columns))
            jc.fit_many(counts=counts, design=design)
    assert "Compiling" not in caplog.text


def test_a_fit_ignores_the_callers_mesh():
    mesh = jax.make_mesh((1,), ("x",), devices=jax.devices()[:1])
    with jax.set_mesh(mesh):
        fit = jc.fit(counts=[0, 3, 1, 0, 7], family="poisson")
        assert fit.predict()[0] == pytest.approx(2.2)
        assert jax.sharding.get_abstract_mesh() == mesh.abstract_mesh
