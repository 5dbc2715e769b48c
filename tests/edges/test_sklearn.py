import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxcount as jc
from jaxcount.sklearn import CountRegressor, log_score

pytestmark = pytest.mark.filterwarnings("ignore::jaxcount.FitWarning")
SALAMANDERS = jc.datasets.salamanders()


class Rounding(CountRegressor):
    """The checks make up fractional targets, which a count model refuses."""

    def fit(self, X, y, sample_weight=None):
        y = None if y is None else np.asarray(y)
        rounded = y if y is None or y.dtype.kind not in "fO" else np.round(y.astype(float))
        return super().fit(X, rounded, sample_weight)


@parametrize_with_checks([Rounding(ridge=0.1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_agrees_with_poisson_regressor():
    X, y = SALAMANDERS[["cover", "DOY"]], SALAMANDERS["count"]
    theirs = PoissonRegressor(alpha=30 / len(y), solver="newton-cholesky", tol=1e-12).fit(X, y)
    ours = CountRegressor("poisson", ridge=30).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-7)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-7)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


def test_exposure():
    X, y, time = [[0], [0], [1], [1]], [1, 3, 4, 8], [1, 3, 2, 2]
    model = CountRegressor("poisson").fit(X, y, exposure=time)
    np.testing.assert_allclose(model.predict(X, exposure=[2, 0, 1, 5]), [2, 0, 3, 15])
    assert model.log_prob(X, y, time).sum() == pytest.approx(model.loglik_)
    with pytest.raises(ValueError, match="exposure"):
        model.score(X, y)
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(exposure=True).set_score_request(exposure=True)
        scores = cross_val_score(model, X * 2, y * 2, cv=2, params={"exposure": time * 2})
    np.testing.assert_allclose(scores, model.score(X, y, exposure=time))


def test_a_search_over_a_pipeline_finds_the_overdispersion():
    columns = (OneHotEncoder(), ["spp", "mined"]), (StandardScaler(), ["cover"])
    search = GridSearchCV(
        make_pipeline(make_column_transformer(*columns), CountRegressor()),
        {"countregressor__family": ["poisson", "nb2"]},
        scoring=log_score,
        cv=KFold(3, shuffle=True, random_state=0),
        error_score="raise",
    ).fit(SALAMANDERS, SALAMANDERS["count"])
    assert search.best_params_ == {"countregressor__family": "nb2"}
    expected = jc.fit("count ~ spp + mined + cover", SALAMANDERS).predict()
    np.testing.assert_allclose(search.predict(SALAMANDERS), expected, rtol=1e-6)
