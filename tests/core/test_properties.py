"""What must hold of any fit, on seeded random data."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import REFERENCE, needs_reference

import jaxcount as jc
from jaxcount.core.factor import factor
from jaxcount.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")
each_family = pytest.mark.parametrize(
    "family", ["poisson", "nb2", "nb1", "zip", "zinb", "hurdle_nb", "genpoisson", "gnb"]
)
NESTED = [("nb2", "poisson"), ("zip", "poisson"), ("zinb", "nb2"), ("zinb", "zip")]


def sites(seed, count=8, rows=(25, 90)):
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(count), random.integers(*rows, count))
    x, alpha = random.normal(size=len(site)), np.exp(random.uniform(-4, 1, count))[site]
    mean = np.exp(random.uniform(-1, 3, count)[site] + 0.5 * x) * random.gamma(1 / alpha, alpha)
    kept = random.random(len(site)) > random.uniform(0, 0.5, count)[site]
    return pd.DataFrame({"site": site, "x": x, "y": random.poisson(mean) * kept})


def fit_sites(data, family, **options):
    zero = "~ x" if "zero" in FAMILIES[family].parts else None
    return jc.fit_many("y ~ x", data, family, by="site", zero=zero, **options)


def assert_same(first, second, columns=("estimate", "std_error")):
    assert first.stats().status.tolist() == second.stats().status.tolist()
    np.testing.assert_allclose(first.stats().loglik, second.stats().loglik, rtol=0, atol=1e-6)
    for column in columns:
        np.testing.assert_allclose(first.table()[column], second.table()[column], 1e-5, 1e-7)


@each_family
def test_row_order_is_irrelevant(family):
    data = sites(1)
    shuffled = data.sample(frac=1, random_state=0).sort_values("site", kind="stable")
    assert_same(fit_sites(data, family), fit_sites(shuffled, family))


@each_family
@pytest.mark.parametrize("scale", [1e-6, 1e7])
def test_covariate_scale_is_irrelevant(family, scale):
    data = sites(2)
    scaled = fit_sites(data.assign(x=data.x * scale), family)
    assert_same(fit_sites(data, family), scaled, columns=["statistic"])


@each_family
def test_padding_and_batch_mates_are_irrelevant(family):
    data = sites(3)
    batch = fit_sites(data, family)
    for site, rows in data.groupby("site"):
        assert_same(batch[site], fit_sites(rows, family)[site])


@each_family
def test_weights_equal_repeated_rows(family):
    data = sites(4)
    data["times"] = np.random.default_rng(0).integers(0, 4, len(data))
    repeated = data.loc[data.index.repeat(data.times)]
    assert_same(fit_sites(data, family, weights="times"), fit_sites(repeated, family))


def test_tiny_weights_only_scale_the_likelihood():
    data = sites(5).assign(share=1e-9)
    plain, shares = fit_sites(data, "nb2"), fit_sites(data, "nb2", weights="share")
    np.testing.assert_allclose(shares.table().estimate, plain.table().estimate, 1e-6)


@pytest.mark.parametrize("family", ["nb2", "zinb"])
def test_collapsing_a_shared_design_changes_nothing(family):
    random = np.random.default_rng(6)
    design = np.column_stack([np.ones(400), random.integers(0, 2, 400)])
    counts = random.negative_binomial(2, 0.5, (400, 5)) * (random.random((400, 5)) > 0.3)
    options = {"counts": np.minimum(counts, 5), "censored": counts >= 5, "family": family}
    shared = jc.fit_many(design=design, **options)
    assert_same(shared, jc.fit_many(design=np.tile(design, (5, 1, 1)), **options))


def test_rows_in_several_blocks_match_scipy():
    random = np.random.default_rng(7)
    design = np.column_stack([np.ones(70_000), random.normal(size=(70_000, 20))])
    counts = random.poisson(np.exp(design @ random.normal(0, 0.2, 21)))
    fit = jc.fit(counts=counts, design=design, family="poisson")
    mean = np.exp(design @ fit.table().estimate)
    assert np.abs(design.T @ (counts - mean)).max() < 1e-5
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(counts, mean).sum(), abs=1e-6)
    covariance = np.linalg.inv(design.T * mean @ design)
    np.testing.assert_allclose(fit.table().std_error, np.diag(covariance) ** 0.5, 1e-6)


def assert_nested(comparison, pairs):
    table = comparison.table()
    loglik = table.pivot(index="dataset", columns="family", values="loglik")
    assert "not_converged" not in set(table.status)
    for larger, smaller in pairs:
        assert (loglik[larger] > loglik[smaller] - 1e-6).all(), (larger, smaller)


def test_nested_likelihoods_are_ordered():
    data = sites(8, count=150, rows=(10, 60))
    assert_nested(jc.compare("y ~ 1", data, by="site"), [*NESTED, ("gnb", "nb2")])
    families = ["poisson", "nb2", "zip", "zinb"]
    assert_nested(jc.compare("y ~ x", data, families, by="site", zero="~ x"), NESTED)


@needs_reference
@pytest.mark.parametrize("survey", ["mite", "bci"])
def test_every_species_of_a_survey(survey):
    counts = pd.read_csv(REFERENCE / "real" / f"{survey}_counts.csv").select_dtypes("number")
    assert_nested(jc.compare(counts=counts), [*NESTED, ("gnb", "nb2")])


def test_no_ok_zip_fit_is_below_scipy_from_many_starts():
    def cost(coefficients, x, y):
        count, zero = coefficients[::2, None] + coefficients[1::2, None] * x
        drawn = y * count - np.exp(count) - special.gammaln(y + 1)
        return (np.logaddexp(0, zero) - np.where(y == 0, np.logaddexp(zero, drawn), drawn)).sum()

    data, random = sites(9, count=12), np.random.default_rng(0)
    fits = fit_sites(data, "zip")
    for site, rows in data.groupby("site"):
        arguments = rows.x.to_numpy(), rows.y.to_numpy()
        with np.errstate(all="ignore"):
            ends = [
                optimize.minimize(cost, start, arguments).fun
                for start in random.normal(size=(8, 4))
            ]
        assert fits[site].loglik > -np.nanmin(ends) - 1e-4


def test_gnb_regression_recovers_all_three_parts():
    random = np.random.default_rng(10)
    x, time = random.normal(size=4000), random.uniform(0.5, 1.5, 4000)
    truth = np.array([[1.2, 0.3], [-0.5, 0.4], [-0.2, -0.3]])
    count, zero, dispersion = truth[:, :1] + truth[:, 1:] * x
    counts, clock = np.zeros(4000), random.exponential(np.exp(zero))
    while (running := clock < time).any():  # the birth process itself, jump by jump
        clock += running * random.exponential(1 / (np.exp(count) + np.exp(dispersion) * counts))
        counts += running
    data = {"y": counts, "x": x, "time": time}
    table = jc.fit("y ~ x", data, "gnb", zero="~ x", dispersion="~ x", exposure="time").table()
    assert (np.abs(table.estimate - truth.ravel()) < 3 * table.std_error).all()
    assert (table.std_error < 0.1).all()


@pytest.mark.parametrize("size", [1, 3, 16, 41])
def test_factorisation_diagonalises_indefinite_matrices(size):
    square = np.random.default_rng(size).normal(size=(size, size, 4))
    matrix = square + square.swapaxes(0, 1)
    directions, pivots = factor(matrix, np.zeros((size, 4)))
    diagonal = np.einsum("ijm,jkm,lkm->ilm", directions, matrix, directions)
    np.testing.assert_allclose(diagonal, np.eye(size)[..., None] * pivots, atol=1e-7)


@pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")
@pytest.mark.parametrize("family", ["nb2", "zip"])
@pytest.mark.parametrize("oddity", ["none", "rare level", "outlier", "level of zeros"])
def test_starting_from_a_sample_of_the_rows_changes_nothing(family, oddity, monkeypatch):
    random, rows = np.random.default_rng(11), 50_000
    design = np.column_stack([np.ones(rows), random.normal(size=rows), np.arange(rows) % 24 == 0])
    counts = random.negative_binomial(2, 2 / (2 + np.exp(design @ [1, 0.5, -0.4])))
    if oddity == "rare level":
        design[100:, 2] = 0
    elif oddity == "outlier":
        design[12_345, 1], counts[12_345] = 300, 2
    elif oddity == "level of zeros":
        counts[::24] = 0
    fit = jc.fit(counts=counts, design=design, family=family)
    monkeypatch.setattr("jaxcount.core.rehearsal._FEWEST_ROWS", rows)
    plain = jc.fit(counts=counts, design=design, family=family)
    assert fit.status == plain.status != "not_converged"
    assert fit.loglik == pytest.approx(plain.loglik, abs=1e-6)
    pd.testing.assert_frame_equal(fit.table(), plain.table(), rtol=1e-4, atol=1e-6)
