"""A very large batch has the solver's steps compiled, which changes nothing but rounding."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxcount as jc
from jaxcount.batch import runner
from jaxcount.core import newton

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")


@pytest.mark.parametrize(("family", "columns"), [("zinb", 1), ("nb2", 3)])
def test_compiled_steps_reach_the_same_maxima_wherever_they_run(family, columns, monkeypatch):
    rng = np.random.default_rng(columns)
    rows, datasets = 14, 9_000  # more than one call holds, and many that end at a limit
    counts = rng.negative_binomial(2, rng.uniform(0.2, 0.9, datasets), (rows, datasets))
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])

    def fit(**options):
        return jc.fit_many(counts=counts, design=design, family=family, **options).model.estimates

    plain, calls, packed = fit(), [], newton.until_done_packed
    monkeypatch.setattr(runner, "_WORTH_COMPILING", datasets)
    monkeypatch.setattr(newton, "until_done_packed", lambda *x: calls.append(x) or packed(*x))
    compiled = fit()
    assert calls
    assert_array_equal(compiled.status, plain.status)
    assert_allclose(compiled.loglik, plain.loglik, rtol=0, atol=1e-7)
    ok = plain.status == 0
    assert_allclose(compiled.coefficients[ok], plain.coefficients[ok], atol=1e-6)
    with ThreadPoolExecutor(2) as pool:
        for ours, theirs in zip(fit(executor=pool), compiled, strict=True):
            assert_array_equal(ours, theirs, strict=True)
