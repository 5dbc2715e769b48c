import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxcount as jc
from jaxcount import plots

SALAMANDERS = jc.datasets.salamanders()


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_rootogram_hangs_observed_from_expected(ax):
    fit = jc.fit(counts=[0, 0, 0, 0, 1, 2, 2, 11], family="poisson")
    assert plots.rootogram(fit, 3, ax=ax) is ax
    expected = 8 * np.append(stats.poisson.pmf([0, 1, 2], 2), stats.poisson.sf(2, 2))
    np.testing.assert_allclose([bar.get_height() ** 2 for bar in ax.patches], [4, 1, 2, 1])
    tops = [bar.get_y() + bar.get_height() for bar in ax.patches]
    np.testing.assert_allclose(tops, np.sqrt(expected))


def test_large_counts_are_drawn_in_ranges(ax):
    counts = np.random.default_rng(0).poisson(50_000, 300)
    plots.frequencies(jc.fit(counts=counts, family="poisson"), ax=ax)
    observed, expected = [bar.get_height() for bar in ax.patches], ax.lines[0].get_ydata()
    assert 8 < len(observed) < 40 and sum(observed) == 300 == round(expected.sum())
    assert np.abs(observed - expected).max() < 15


def test_a_frequency_table_has_a_point_for_each_observation(ax):
    weights = np.round(1000 * stats.poisson.pmf(np.arange(10), 2))
    plots.qq(jc.fit(counts=np.arange(10), weights=weights, family="poisson"), ax=ax)
    normal, residual = ax.lines[-1].get_data()
    assert len(normal) == weights.sum() and np.abs(residual - normal)[20:-20].max() < 0.15


def test_residuals_skip_dropped_rows(ax):
    with pytest.warns(jc.DroppedRowsWarning):
        fit = jc.fit(counts=[1, np.nan, 7], family="poisson")
    plots.residuals(fit, "pearson", ax=ax)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[4, -1.5], [4, 1.5]])


def test_a_batch(ax):
    fits = jc.fit_many("count ~ 1", SALAMANDERS, "poisson", by="spp")
    groups = SALAMANDERS.groupby("spp", sort=False)["count"]
    plots.mean_variance(fits, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_data(), [groups.mean(), groups.var(ddof=0)])
    np.testing.assert_allclose(ax.lines[1].get_ydata(), groups.mean())
    ax.clear()
    plots.forest(fits, ax=ax)
    means = groups.mean().sort_values(ascending=False)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(means.index)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), np.log(means))
    with pytest.raises(ValueError, match=r"fits\[name\]"):
        plots.rootogram(fits, ax=ax)


def test_the_effect_of_a_factor(ax):
    plots.effect(jc.fit("count ~ mined", SALAMANDERS, "poisson"), "mined", ax=ax)
    np.testing.assert_allclose(
        ax.lines[0].get_ydata(), SALAMANDERS.groupby("mined")["count"].mean()
    )


@pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")
@pytest.mark.parametrize(
    ("function", "formula", "options", "n_images"),
    [
        (jc.compare, "n ~ g", {"families": ["poisson", "quasipoisson"]}, 6),
        (jc.compare, "n ~ 1", {"families": ["poisson"], "by": "g"}, 2),
        (jc.fit_many, "n ~ 1", {"family": "poisson", "by": "g"}, 4),
    ],
)
def test_a_report_is_whole_and_keeps_text_as_text(tmp_path, function, formula, options, n_images):
    data = pd.DataFrame({"g": ["<i>$\\x$"] * 4 + ["<script>"] * 2, "n": [1, 0, 3, 2, 0, 0]})
    plots.report(function(formula, data, **options), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "<i>" not in page
    assert "only zeros" in page or "every count is zero" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == n_images
    for source in sources:
        image = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(image).tag.endswith("svg")
