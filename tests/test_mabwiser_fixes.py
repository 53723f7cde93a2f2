"""Where MABWiser is wrong, the compat layer is right."""

import pickle
from collections import Counter

import naive
import numpy as np
import pytest
from line_up import FIXTURES
from scipy import special, stats

from fastbandit.compat.mabwiser import MAB, LearningPolicy, NeighborhoodPolicy, utils

AROUND = [None, NeighborhoodPolicy.KNearest(2), NeighborhoodPolicy.Clusters()]


def fitted(policy, *events, arms=(0, 1, 2), around=None):
    mab = MAB(list(arms), policy, around)
    mab.fit(*events)
    return mab


@pytest.mark.parametrize("scale", [False, True])
def test_an_untrained_arms_bonus_falls_with_the_penalty(scale):
    mab = fitted(LearningPolicy.LinUCB(1, 100, scale), [0], [1], [[1.0]])
    assert mab.predict_expectations([[1]])[1] == pytest.approx(0.1)


@pytest.mark.parametrize("width", [1, 3])
def test_lints_arms_draw_apart_from_their_own_posteriors(width):
    x, reference = (
        np.random.default_rng(0).normal(size=(6, width)),
        naive.LinUCB(width, 0.5, 2, False),
    )
    mab = fitted(
        LearningPolicy.LinTS(0.5, 2), [0] * 6 + [1] * 6, [*range(6)] * 2, [*x, *x], arms=[0, 1]
    )
    for reward, row in enumerate(x):
        reference.update(0, reward, row)
    draws = [values[1] for values in mab.predict_expectations([x[0]] * 2000)]
    assert stats.kstest(draws, stats.norm(*reference.score(0, x[0])).cdf).pvalue > 0.01
    assert 900 < sum(mab.predict([x[0]] * 2000)) < 1100
    assert 160 < sum(mab.predict([x[0]]) for _ in range(400)) < 240


@pytest.mark.parametrize(("kind", "size"), [(bool, 1), (np.int8, 100), (np.float32, 3)])
def test_contexts_of_any_type_count_as_numbers(kind, size):
    x, events = np.full((100, 1), size), ([0] * 100, [1] * 100)
    typed, plain = (fitted(LearningPolicy.LinUCB(), *events, x.astype(k)) for k in (kind, float))
    for mab, k in (typed, kind), (plain, float):
        mab.partial_fit([0], [1], x[:1].astype(k))
    assert typed.predict_expectations(x[:1].astype(kind)) == plain.predict_expectations(x[:1])


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize(
    "bad", [[[np.nan, 1]], [[1, np.inf]], [[1, None]], [[1, 2, 3]], [["a", "b"]]]
)
def test_bad_contexts_are_refused_and_change_nothing(bad, around):
    mab = fitted(LearningPolicy.LinUCB(), [0, 1, 0], [1, 0, 1], np.eye(3, 2), around=around)
    before = mab.predict_expectations([[1, 2]])
    for call in lambda: mab.partial_fit([2], [1], bad), lambda: mab.predict(bad):
        with pytest.raises(ValueError, match="contexts"):
            call()
    assert (mab.predict_expectations([[1, 2]]), mab.cold_arms) == (before, [] if around else [2])


@pytest.mark.parametrize("policy", [LearningPolicy.LinUCB(scale=True), LearningPolicy.Popularity()])
def test_batches_leave_no_trace(policy):
    rng = np.random.default_rng(0)
    events = rng.integers(3, size=40), rng.random(40), rng.normal(50, 9, (40, 2))
    events = events[: 2 + bool(policy)]
    whole, parts = fitted(policy, *events), MAB([0, 1, 2], policy)
    for rows in np.split(np.arange(40), [1, 2, 3, 20, 21]):
        parts.partial_fit(*(column[rows] for column in events))
    assert parts.predict_expectations([[40, 60]]) == pytest.approx(
        whole.predict_expectations([[40, 60]])
    )


@pytest.mark.parametrize("around", [None, NeighborhoodPolicy.KNearest(3)])
def test_softmax_draws_from_the_softmax(around):
    x = np.eye(3) if around else None
    mab = fitted(LearningPolicy.Softmax(), [0, 1, 2], [0, 1, 2], x, around=around)
    shares = np.bincount(mab.predict(np.ones((40_000, 3)))) / 40_000
    assert shares == pytest.approx(special.softmax([0, 1, 2]), abs=0.007)


def test_strangers_do_not_count_and_ids_may_be_mixed():
    events = [1, "1", "stranger", 1], [1, 0, 1, 1]
    mab = fitted(LearningPolicy.UCB1(), *events, arms=[1, "1"])
    assert mab.predict_expectations() == pytest.approx(
        {1: 1 + np.log(3) ** 0.5, "1": (2 * np.log(3)) ** 0.5}
    )
    mab = fitted(LearningPolicy.LinGreedy(0), *events, [[1]] * 4, arms=[1, "1"])
    assert Counter(mab.predict([[1], [-1]])) == {1: 1, "1": 1}


def test_a_second_fit_forgets_the_first_ones_hashes():
    x, around = np.ones((5, 2)), NeighborhoodPolicy.LSHNearest()
    mab = fitted(LearningPolicy.EpsilonGreedy(0), [0] * 5, [1] * 5, x, around=around)
    mab.fit([1], [3], x[:1])
    assert mab.predict_expectations(x[:1]) == {0: 0, 1: 3, 2: 0}


def test_pickles_of_format_1_still_load():
    for mab, expected in pickle.loads((FIXTURES / "mabwiser-format1.pickle").read_bytes()):
        mab.partial_fit(["c"], [1], [[1, 2]] if mab.is_contextual else None)
        assert mab.predict_expectations([[1, 1]]) == pytest.approx(expected)


def test_the_helpers_act_like_mabwisers():
    import mabwiser.utils as real

    scores = {"a": 1, "b": 3, "c": 3, "d": 1}
    assert (utils.argmax(scores), utils.argmin(scores)) == ("b", "a")
    utils.reset(scores, 0)
    assert set(scores.values()) == {0}
    assert utils.Constants.distance_metrics == real.Constants.distance_metrics
    with pytest.raises(KeyError):
        utils.check_false(True, KeyError())
    pair = utils.create_rng(1), real.create_rng(1)
    calls = {
        "rand": [2],
        "randint": [9, None, 2],
        "choice": [3, 2, [0.2, 0.3, 0.5]],
        "beta": [2, 3],
        "standard_normal": [2],
        "multivariate_normal": [[0, 1], np.eye(2), 1],
        "dirichlet": [[1, 2]],
    }
    for name, arguments in calls.items():
        np.testing.assert_array_equal(
            *(getattr(rng, name)(*arguments) for rng in pair), strict=True
        )


def test_a_singular_cluster_changes_nothing():
    events = [0] * 4, [1, 2, 3, 4], [[1, 0], [0, 1], [9, 8], [8, 9]]
    mab = fitted(LearningPolicy.LinGreedy(0, 0), *events, around=NeighborhoodPolicy.Clusters())
    with pytest.raises(np.linalg.LinAlgError):
        mab.partial_fit([1], [1], [[1, 0]])
    assert mab.predict_expectations([[1, 1]])[0] == pytest.approx(3)


def test_decisions_match_arms_that_they_equal():
    assert (
        fitted(LearningPolicy.UCB1(), np.float32([0.1, 0.2]), [0, 1], arms=[0.1, 0.2]).predict()
        == 0.2
    )
