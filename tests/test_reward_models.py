"""Any scikit-learn estimator gives the expected reward, or is refused with the cause."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import IsolationForest, StackingClassifier, StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import fastbandit as fb


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def weighted_log(low=0.0, high=1.0, rows=3000):
    """Half of the rows pay `high`, and they stand for a fifth of the events."""
    rng = np.random.default_rng(0)
    pays = np.arange(rows) % 2 == 0
    return fb.Log(
        np.arange(rows) // 2 % 2,
        np.where(pays, high, low),
        rng.normal(size=(rows, 2)),
        propensities="uniform",
        weights=np.where(pays, 1, 4),
    )


def direct(log, model):
    return fb.evaluate([0.5, 0.5], log, estimator="dm", reward_model=model).value


@pytest.mark.parametrize(
    "model",
    [
        scaled(LogisticRegression()),
        scaled(scaled(Ridge())),
        KNeighborsRegressor(100),
        LinearDiscriminantAnalysis(),
        scaled(KNeighborsRegressor(100)),
        GridSearchCV(scaled(Ridge()), {"ridge__alpha": [1, 10]}, cv=2),
        GridSearchCV(Pipeline([("last", Ridge())]), {"last": [KNeighborsRegressor(100)]}, cv=2),
        scaled(GridSearchCV(LogisticRegression(), {"C": [1, 10]}, cv=2)),
        CalibratedClassifierCV(scaled(RidgeClassifier()), cv=2),
        OneVsRestClassifier(LogisticRegression()),
        TransformedTargetRegressor(scaled(Ridge()), transformer=StandardScaler()),
        VotingRegressor([("a", scaled(Ridge())), ("b", KNeighborsRegressor(100))]),
        StackingRegressor([("a", scaled(Ridge()))], cv=2),
        StackingClassifier([("a", RidgeClassifier())], cv=2),
    ],
    ids=lambda model: "".join(repr(model).split())[:60],
)
def test_weights_reach_every_estimator(model):
    assert direct(weighted_log(), model) == pytest.approx(0.2, abs=0.02)


def test_a_pipeline_takes_weights_under_metadata_routing():
    with config_context(enable_metadata_routing=True):
        assert direct(weighted_log(), scaled(Ridge())) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(("low", "high"), [(-1, 0), (2, 7), (-0.25, 9.99)])
def test_a_classifier_gives_the_expectation_of_any_rewards(low, high):
    value = direct(weighted_log(low, high), LogisticRegression())
    assert (value - low) / (high - low) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearDiscriminantAnalysis()])
@pytest.mark.parametrize("rare", [[], [0.5], [0.5, 3]])
def test_a_fold_may_lack_a_class(model, rare):
    rewards = [*rare, *[2] * (600 - len(rare))]
    x = np.random.default_rng(0).normal(size=(600, 2))
    log = fb.Log([0, 1] * 300, rewards, x, propensities="uniform")
    assert direct(log, model) == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (RidgeClassifier(), "no probabilities"),
        (scaled(LinearSVC()), "no probabilities"),
        (GridSearchCV(RidgeClassifier(), {"alpha": [1]}, cv=2), "no probabilities"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=2, refit=False), "has no predict"),
        (StandardScaler(), "has no predict"),
        (scaled("passthrough"), "has no predict"),
        (KMeans(2), "a regressor or a classifier"),
        (scaled(IsolationForest()), "a regressor or a classifier"),
        (GaussianMixture(2), "a regressor or a classifier"),
    ],
)
def test_what_gives_no_expected_reward_is_refused(model, cause):
    with pytest.raises(TypeError, match=cause):
        direct(weighted_log(rows=200), model)


def test_a_classifier_is_refused_for_continuous_rewards():
    log = fb.Log([0, 1] * 300, np.random.default_rng(0).random(600), propensities="uniform")
    with pytest.raises(ValueError, match="use a regressor"):
        direct(log, LogisticRegression())


def test_an_estimators_own_error_says_what_it_was_given():
    with pytest.raises(ValueError, match=r"(?s)Negative values.*standardised context"):
        direct(weighted_log(rows=200), MultinomialNB())
