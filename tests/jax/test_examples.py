import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def load(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_network_comes_close_to_the_true_model():
    fitted, best = load("neural_network")["main"](rows=500, steps=150)
    assert abs(fitted - best) < 0.08


def test_the_tuned_ridge_is_near_the_prior_precision():
    ridge, before, after = load("tune_ridge")["main"](rows=60, columns=14, steps=40)
    assert 25 < ridge < 400
    assert after < before - 0.02


def test_influence_finds_the_outlier_and_predicts_its_removal():
    row, predicted, actual = load("influence")["main"](rows=300, family="poisson")
    assert row == 7
    assert predicted == pytest.approx(actual, rel=0.1)


def test_nuts_recovers_the_gnb():
    pytest.importorskip("numpyro")
    example = load("bayesian_gnb")
    for name, sample in example["main"](rows=120, draws=100).items():
        assert 0.01 < sample.std() < 0.7
        assert abs(sample.mean() - example["TRUTH"][name]) < 3.5 * sample.std()
