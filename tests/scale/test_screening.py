import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import jaxcount as jc
from jaxcount.inference.screening import adjusted, dispersion_table
from jaxcount.inference.screening.moderation import moderate
from jaxcount.inference.screening.scale import Scale

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")


def draw(rng, mu, alpha):
    return rng.negative_binomial(1 / alpha, 1 / (1 + alpha * mu))


def two_groups(counts, family="nb2", **options):
    samples = {"g": np.repeat(["a", "b"], len(counts) // 2)}
    return jc.fit_many("~ g", samples, family, counts=counts, **options)


@pytest.fixture(scope="module")
def three():
    """Three groups of four samples, with a covariate."""
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({"g": np.repeat(["a", "b", "c"], 4), "x": rng.normal(size=12)})
    counts = draw(rng, rng.lognormal(3.5, 0.7, 60) * np.ones((12, 1)), 0.3)
    return samples, counts, jc.fit_many("~ g + x", samples, counts=counts)


@pytest.mark.parametrize("seed", range(3))
def test_adjustment_skips_missing_values(seed):
    rng = np.random.default_rng(seed)
    p = np.where(rng.random(50) < 0.2, np.nan, rng.random(50).round(1) ** 4)
    known = ~np.isnan(p)
    for method in ("bh", "by"):
        q = adjusted(p, method)
        np.testing.assert_allclose(q[known], stats.false_discovery_control(p[known], method=method))
        assert np.isnan(q[~known]).all()
    holm = adjusted([0.04, np.nan, 0.01, 0.03], "holm")
    np.testing.assert_allclose(holm, [0.06, np.nan, 0.03, 0.06])


def test_the_large_sample_tests_are_the_usual_ones(three):
    samples, counts, fits = three
    null = jc.fit_many("~ x", samples, counts=counts)
    gain = 2 * (fits.stats().loglik - null.stats().loglik)
    np.testing.assert_allclose(fits.test("g", method="lr").p_value, stats.chi2.sf(gain, 2), 1e-6)
    wald, table = fits.test("x", method="wald"), fits.table().query("term == 'x'")
    np.testing.assert_allclose(wald.estimate, table.estimate)
    np.testing.assert_allclose(wald.statistic, (table.estimate / table.std_error) ** 2)


@pytest.mark.parametrize("method", ["quasi", "lr", "wald"])
def test_every_way_of_putting_a_hypothesis_gives_one_answer(three, method):
    samples, counts, fits = three
    expected = fits.test("g", method=method).p_value
    for way in (
        {"reduced": "~ x"},
        {"term": ["g[T.b]", "g[T.c]"]},
        {"contrast": "g[T.b] - g[T.c], (g[T.b] + g[T.c]) / 2"},
    ):
        np.testing.assert_allclose(fits.test(**way, method=method).p_value, expected, 1e-5)
    recoded = jc.fit_many("~ C(g, Treatment('c')) + x", samples, counts=counts)
    expected = recoded.test(recoded.table().term[2], method=method)
    found = fits.test(contrast={"g[T.b]": 1, "g[T.c]": -1}, method=method)
    for name in ("estimate", "std_error", "p_value"):
        np.testing.assert_allclose(found[name], expected[name], 1e-4)


def test_a_held_dispersion_and_cox_reid_match_direct_sums():
    """With equal exposures each group's mean is its average, whatever the dispersion."""
    rng = np.random.default_rng(1)
    counts = draw(rng, rng.lognormal(3, 1, 30) * np.ones((8, 1)), rng.lognormal(-0.5, 0.5, 30))
    counts[:4, 0] = 0
    means = np.repeat(counts.reshape(2, 4, -1).mean(axis=1), 4, axis=0)

    def loglik(y, mu, alpha):
        return stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * mu)).sum(axis=0)

    def minus_adjusted(log_alpha, y, mu):
        alpha, groups = np.exp(log_alpha), mu[::4][mu[::4] > 0]
        return np.log(groups / (1 + alpha * groups)).sum() / 2 - loglik(y, mu, alpha)

    fits = two_groups(counts)
    gain = 2 * (loglik(counts, means, 0.4) - loglik(counts, counts.mean(axis=0), 0.4))
    np.testing.assert_allclose(fits.test("g", method="lr", dispersion=0.4).statistic, gain, 1e-6)
    expected = [
        optimize.minimize_scalar(minus_adjusted, bounds=(-12, 5), args=pair).x
        for pair in zip(counts.T, means.T, strict=True)
    ]
    table = dispersion_table(fits.model)
    np.testing.assert_allclose(table.cox_reid, np.exp(expected), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(
        fits.test("g", dispersion="cox_reid").dispersion, table.cox_reid, atol=1e-12
    )


def test_the_trend_is_unbiased_and_shrinkage_helps():
    rng = np.random.default_rng(2)
    mu = rng.lognormal(3.5, 1.2, 2000)
    trend = 0.1 + 2 / mu
    alpha = trend * rng.lognormal(-0.125, 0.5, 2000)
    table = dispersion_table(two_groups(draw(rng, mu * np.ones((6, 1)), alpha)).model)
    assert np.median(table.ml / alpha) < 0.7
    for third in np.array_split(np.argsort(mu), 3):
        assert np.median((table.trend / trend)[third]) == pytest.approx(1, abs=0.1)
    error = {name: np.abs(table[name] / alpha - 1).mean() for name in table.columns[3:]}
    assert error["shrunk"] < min(error["trend"], error["cox_reid"], error["ml"])


def test_the_prior_is_recovered_from_unequal_degrees_of_freedom():
    rng = np.random.default_rng(3)
    abundance, df = rng.normal(size=8000), rng.uniform(0.5, 8, 8000)
    value = np.exp(abundance) * rng.f(df, 6)
    moderated = moderate(Scale(value, df, 0 * df, 0 * df), abundance)
    assert np.median(moderated.prior_df) == pytest.approx(6, rel=0.2)
    expected = (df * value + 6 * np.exp(abundance)) / (df + 6)
    assert np.abs(np.log(moderated.scale / expected)).mean() < 0.05


@pytest.mark.parametrize("family", ["nb2", "poisson", "zinb", "hurdle_nb"])
def test_the_default_holds_its_false_discovery_rate_with_three_against_three(family):
    rng, genes = np.random.default_rng(4), 5000
    planted = np.arange(genes) < genes // 5
    effect = np.outer([0, 0, 0, 1, 1, 1], planted * rng.choice([-2.5, 2.5], genes))
    counts = draw(rng, rng.lognormal(4, 1, genes) * np.exp(effect), rng.lognormal(-2, 0.6, genes))
    if family in ("zinb", "hurdle_nb"):
        counts *= rng.random(counts.shape) > 0.15
    fits = two_groups(counts, family)
    hits, plain = fits.test("g").q_value < 0.05, fits.test("g", method="lr").q_value < 0.05
    assert hits[planted].mean() > 0.6
    assert 1 - planted[hits].mean() < 0.05 < 0.15 < 1 - planted[plain].mean()


def test_sparse_counts_and_a_handful_of_datasets_keep_their_size():
    rng = np.random.default_rng(5)
    counts = draw(rng, rng.lognormal(-2.5, 1, 1500) * np.ones((200, 1)), rng.lognormal(0, 1, 1500))
    assert 0.02 < (two_groups(counts).test("g").p_value < 0.05).mean() < 0.065
    few = (draw(rng, np.full((6, 4), 50.0), rng.lognormal(-2, 1, 4)) for _ in range(40))
    assert sum((two_groups(each).test("g").q_value < 0.05).any() for each in few) <= 5


@pytest.mark.parametrize(
    ("marker", "found"), [([1, 0, 66, 0, 4, 0], False), ([25, 20, 22, 0, 1, 0], True)]
)
def test_among_low_counts_a_steady_effect_is_found_and_a_lone_large_count_is_not(marker, found):
    counts = np.random.default_rng(9).poisson(0.5, (6, 2000))
    counts[:, 0] = marker
    assert (two_groups(counts).test("g").q_value[0] < 0.05) == found


def test_a_group_of_zeros_is_a_finding_and_failed_fits_are_not_counted():
    rng = np.random.default_rng(6)
    counts = draw(rng, np.full((6, 300), 40.0), 0.1)
    counts[3:, 0], counts[:3, 1], counts[:, 2:100] = 0, 0, 0
    table = two_groups(counts).test("g")
    assert list(table.status[:3]) == ["separation", "separation", "no_information"]
    assert list(table.estimate[:2]) == [-np.inf, np.inf] and (table.q_value[:2] < 1e-3).all()
    assert table.q_value[2:100].isna().all()
    without = two_groups(np.delete(counts, slice(2, 100), axis=1)).test("g")
    np.testing.assert_allclose(table.q_value.dropna(), without.q_value, 1e-6)
    assert two_groups(0 * counts).test("g").p_value.isna().all()


@pytest.mark.parametrize("family", ["nb2", "zinb"])
def test_long_tables_weights_and_order_change_nothing(three, family):
    samples, counts, _ = three
    counts = counts * (np.random.default_rng(7).random(counts.shape) > 0.2)
    twice = pd.concat([samples, samples], ignore_index=True)
    expected = jc.fit_many("~ g", twice, family, counts=np.vstack([counts, counts])).test("g")
    long = pd.concat(
        [samples.assign(y=counts[:, i], gene=i, w=2) for i in range(59, -1, -1)], ignore_index=True
    )
    found = jc.fit_many("y ~ g", long, family, by="gene", weights="w").test("g")[::-1]
    np.testing.assert_allclose(found.p_value, expected.p_value, 1e-3)


def test_a_dataset_that_lacks_the_term_has_nothing_to_test(three):
    samples, counts, _ = three
    long = pd.concat([samples.assign(y=counts[:, i], gene=i) for i in range(3)], ignore_index=True)
    long = long.query("gene == 0 or g == 'a' or (gene == 1 and g == 'b')")
    for method in ("quasi", "lr", "wald"):
        table = jc.fit_many("y ~ g", long, by="gene").test("g", method=method)
        np.testing.assert_array_equal(table.df, [2, 1, np.nan])
        assert table.status[2] == "no_information"


def test_clusters_and_other_parts_keep_their_size():
    rng = np.random.default_rng(8)
    donor = np.repeat(np.arange(8), 10)
    counts = rng.poisson(rng.lognormal(2, 0.5, (8, 1000))[donor])
    assert (two_groups(counts).test("g").p_value < 0.05).mean() > 0.3
    assert 0.02 < (two_groups(counts, cluster=donor).test("g").p_value < 0.05).mean() < 0.07
    counts = draw(rng, np.full((12, 1000), 30.0), 0.3)
    fits = two_groups(counts, dispersion="~ g")
    for term in ("g", ("dispersion", "g")):
        assert 0.01 < (fits.test(term).p_value < 0.05).mean() < 0.06
    fits = two_groups(counts * (rng.random(counts.shape) > 0.4), "hurdle_nb", zero="~ g")
    assert (fits.test(("zero", "g")).p_value < 0.05).mean() < 0.06


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give one of"),
        ({"term": "g", "reduced": "~ x"}, "Give one of"),
        ({"term": "gg"}, "no term 'gg'"),
        ({"term": {"x": 1}}, "contrast="),
        ({"contrast": "g[T.b] - z"}, "Cannot read"),
        ({"contrast": "x * x"}, "Cannot read"),
        ({"contrast": "x = 1"}, "has a constant"),
        ({"contrast": {"x": 1, ("dispersion", "Intercept"): 1}}, "method='wald'"),
        ({"reduced": "~ g + x"}, "not a special case"),
        ({"reduced": "~ I(x**2)"}, "not a special case"),
        ({"reduced": {"zero": "~ 1"}}, "dict of formulas"),
        ({"term": "g", "method": "t"}, "not one of"),
        ({"term": "g", "adjust": "fdr"}, "not one of"),
        ({"term": "g", "dispersion": "tagwise"}, "takes one of"),
        ({"term": "g", "dispersion": -1}, "0 or more"),
    ],
)
def test_bad_requests_are_refused(three, options, message):
    with pytest.raises(ValueError, match=message):
        three[2].test(**options)
