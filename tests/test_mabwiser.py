"""The compat layer beside the installed MABWiser, over random sequences of calls."""

import copy
import pickle
import re
import warnings

import mabwiser.mab as real
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastbandit.compat import mabwiser as ours
from fastbandit.compat.mabwiser import searches

WIDTH = 3
LABELS = [list("abcdef"), [3, 1, 4, 15, 9, 2], [0.5, 1.5, -2.0, 4.25, 7.0, 9.5]]


def above_half(arm, reward):
    return reward > 0.5


# Each leaves out the settings for which MABWiser is wrong; test_mabwiser_fixes.py has those.
LEAVES = [
    *(("EpsilonGreedy", epsilon) for epsilon in (0, 0.4)),
    *(("ThompsonSampling", binarizer) for binarizer in (None, above_half)),
    *(("UCB1", alpha) for alpha in (0, 1.5)),
]
LEARNING = [
    *LEAVES,
    ("LinGreedy", 0.4, 2.5),
    ("LinGreedy", 0, 0.5, True),
    ("LinUCB", 0.7),
    ("LinUCB", 2, 1, True),
    ("Popularity",),
    ("Random",),
    ("Softmax", 0.4),
]
NEIGHBORHOODS = [
    ("Clusters", 2),
    ("Clusters", 3, True),
    ("KNearest", 4),
    ("KNearest", 2, "cityblock"),
    ("KNearest", 3, "seuclidean"),
    ("LSHNearest", 2, 2),
    ("LSHNearest", 9, 1),
    ("Radius", 1.2),
    ("Radius", 1.0, "sqeuclidean", [0.1, 0.2, 0.3, 0.4]),
    ("Radius", 0.3, "cosine"),
    ("TreeBandit", {"max_depth": 2}),
]
KINDS = [
    list,
    np.array,
    lambda values: pd.Series(values, dtype=object if isinstance(values[0], str) else None),
]
TABLE_KINDS = [np.ndarray.tolist, np.array, np.asfortranarray, pd.DataFrame]


def build(library, arms, learning, around=None, **options):
    learning = getattr(library.LearningPolicy, learning[0])(*learning[1:])
    around = around and getattr(library.NeighborhoodPolicy, around[0])(*copy.deepcopy(around[1:]))
    return library.MAB(arms, learning, around, **options)


def outcome(call):
    try:
        with warnings.catch_warnings(action="ignore"):
            return call()
    except Exception as error:
        return error


def assert_same(found, expected):
    if isinstance(expected, Exception):
        assert isinstance(found, type(expected)), (found, expected)
    elif isinstance(expected, list):
        assert isinstance(found, list), found
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert list(found) == list(expected), found
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-9, nan_ok=True)
    else:
        assert (type(found), found) == (type(expected), expected)


class Pair:
    def __init__(self, seed, learning, around):
        self.rng, self.learning, self.around = np.random.default_rng(seed), learning, around
        self.labels = self.pick(LABELS)
        self.mabs = [
            build(lib, self.labels[:4], learning, around, seed=seed) for lib in (ours, real)
        ]
        self.arms, self.is_contextual = self.mabs[1].arms, self.mabs[1].is_contextual

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def both(self, name, *arguments):
        assert_same(*(outcome(lambda m=mab: getattr(m, name)(*arguments)) for mab in self.mabs))
        for attribute in "arms", "cold_arms", "is_contextual", "_is_initial_fit":
            assert_same(*(getattr(mab, attribute) for mab in self.mabs))

    def table(self, rows):
        return self.pick(TABLE_KINDS)(self.rng.normal(size=(rows, WIDTH)))

    def events(self, rows):
        shown = self.mabs[1].arms[: self.pick([2, 9])]
        rewards = self.rng.random(rows)
        if self.learning == ("ThompsonSampling", None):
            rewards = rewards.round().astype(self.pick([int, float, bool]))
        decisions = self.pick(KINDS)([self.pick(shown) for _ in range(rows)])
        return (
            decisions,
            self.pick(KINDS)(rewards.tolist()),
            self.table(rows) if self.is_contextual else None,
        )

    def fit(self):
        if self.around and self.around[0] == "LSHNearest" and self.mabs[1]._is_initial_fit:
            return  # MABWiser would keep the rows' old hashes
        self.both("fit", *self.events(self.pick([8, 30])))

    def partial_fit(self):
        depends_on_batches = self.learning[0] == "Popularity" or self.learning[3:]
        if self.around or not depends_on_batches:
            self.both(
                "partial_fit",
                *self.events(self.pick([1, 1, 5] if self.mabs[1]._is_initial_fit else [8])),
            )

    def predict(self, name="predict"):
        rows = self.pick([1, 1, 4] if self.is_contextual else [0, 1, 4])
        if self.learning[0] == "Softmax" and name == "predict":
            name = "predict_expectations"
        self.both(name, self.table(rows) if rows else None)

    def expect(self):
        self.predict("predict_expectations")

    def add_arm(self):
        self.both("add_arm", self.pick(self.labels))

    def remove_arm(self):
        counts_strangers = self.around and self.learning == ("UCB1", 1.5)
        if len(self.mabs[1].arms) > 2 and not counts_strangers:
            self.both("remove_arm", self.pick(self.labels))

    def warm_start(self):
        features = {arm: self.rng.integers(3, size=3).tolist() for arm in self.mabs[1].arms[::-1]}
        features |= {arm: [1, *features[arm][1:]] for arm in self.arms[:2]}  # others may be all 0
        self.both("warm_start", features, self.pick([0.0, 0.5, 1.0]))

    def pickle(self):
        self.mabs[0] = self.pick([copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])(
            self.mabs[0]
        )

    def blunder(self):
        decisions, rewards, contexts = self.events(2)
        calls = [
            ("partial_fit", tuple(decisions), rewards, contexts),
            ("partial_fit", decisions, [1], contexts),
            (
                "partial_fit",
                list(decisions)[:1],
                [np.nan],
                [[1, 2, 3]] if self.is_contextual else None,
            ),
            ("fit", decisions, [1, None], contexts),
            ("fit", decisions, rewards, None if self.is_contextual else [[1], [2]]),
            ("fit", decisions, rewards, [1, 2]),
            ("fit", decisions, rewards, [[1, 2, 3]]),
            ("predict", [1, 2, 3]),
            ("predict", ([1, 2, 3],)),
            ("predict_expectations", np.ones(3)),
            ("add_arm", None),
            ("remove_arm", "stranger"),
            ("warm_start", {}, 0.5),
            ("warm_start", [], 0.5),
            ("warm_start", dict.fromkeys(self.arms, (1,)), 1),
        ]
        self.both(*self.pick(calls + [("predict", None)] * self.is_contextual))


STEPS = ["fit", "add_arm", "remove_arm", "warm_start", "pickle", "blunder"]
STEPS += ["partial_fit", "predict", "expect"] * 2
sequences = st.lists(st.sampled_from(STEPS), min_size=6, max_size=20)


def play(pair, steps):
    for step in *steps[:2], "fit", *steps[2:], "expect", "predict":
        getattr(pair, step)()


@pytest.mark.parametrize("learning", LEARNING, ids=lambda own: re.sub(" at 0x\\w+", "", str(own)))
@settings(max_examples=25)
@given(st.integers(0, 10**6), sequences)
def test_learning_policies_agree(learning, seed, steps):
    play(Pair(seed, learning, None), steps)


@pytest.mark.parametrize("around", NEIGHBORHOODS, ids=str)
@settings(max_examples=25)
@given(st.integers(0, 10**6), sequences, st.booleans())
def test_neighborhoods_agree(around, seed, steps, screens):
    choices = LEAVES if around[0] == "TreeBandit" else LEARNING
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(searches, "FEW_CELLS", 0 if screens else 10**9)
        play(Pair(seed, choices[seed % len(choices)], around), steps)


@pytest.mark.parametrize("around", [("KNearest", 5), ("Radius", 1), ("Radius", 2, "sqeuclidean")])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_screening_splits_ties_as_mabwiser_does(around, offset):
    rng = np.random.default_rng(0)
    x, events = (
        rng.integers(5, size=(6000, 5)) + offset,
        (rng.integers(3, size=6000), rng.random(6000)),
    )
    mabs = [build(library, [0, 1, 2], ("UCB1",), around) for library in (ours, real)]
    for mab in mabs:
        mab.fit(*events, x)
    assert_same(*(mab.predict_expectations(x[:40] + np.eye(40, 5)) for mab in mabs))


def test_many_small_shares_draw_as_numpys_dirichlet_does():
    mabs = [build(library, list(range(30)), ("Popularity",)) for library in (ours, real)]
    for mab in mabs:
        mab.fit(np.arange(28), np.linspace(1, 2, 28))
    assert_same(*(mab.predict_expectations([[0]] * 9) for mab in mabs))


@pytest.mark.parametrize("around", [None, ("KNearest", 1)])
@pytest.mark.parametrize(("decisions", "asked"), [([1, 2, 1], [1, 5]), ([2], [3, 0, 2])])
def test_a_series_is_a_column_or_a_row(decisions, asked, around):
    mabs = [build(library, [1, 2], ("LinUCB",), around) for library in (ours, real)]
    for mab in mabs:
        mab.fit(decisions, decisions, pd.Series([1, 2, 4]))
    assert_same(*(mab.predict_expectations(pd.Series(asked)) for mab in mabs))


@pytest.mark.parametrize("rows", [1, 9])
def test_no_penalty_gives_least_squares_or_a_singular_matrix(rows):
    x = np.random.default_rng(0).integers(9, size=(rows, 2))
    mabs = [build(library, [1, 2], ("LinUCB", 1, 0)) for library in (ours, real)]
    assert_same(*(outcome(lambda m=m: m.fit([1] * rows, np.arange(rows), x)) for m in mabs))
    assert_same(*(outcome(lambda m=m: m.predict_expectations([[1, 2]])) for m in mabs))


ODD = st.sampled_from(
    [None, -1, 0, 1, 2, 0.5, 1.5, True, "cosine", "x", [1], [0.5], (1,), {}, {"x": 1}, np.nan]
)


@settings(max_examples=400)
@given(st.data())
def test_settings_are_taken_or_refused_alike(data):
    def varied(choices, kinds):
        name = data.draw(st.sampled_from(choices))[0]
        values = getattr(kinds, name)()
        return name, *(data.draw(st.just(value) | st.just(value) | ODD) for value in values)

    learning = varied([*LEARNING, ("LinTS",)], ours.LearningPolicy)
    around = varied(NEIGHBORHOODS, ours.NeighborhoodPolicy) if data.draw(st.booleans()) else None
    arms = data.draw(
        st.sampled_from([[1, 2]] * 9 + [[], (1,), [1, 1.0], [None], [np.nan], [np.inf]])
    )
    options = data.draw(
        st.dictionaries(st.sampled_from(["seed", "n_jobs", "backend"]), ODD, max_size=1)
    )
    found, expected = (
        outcome(lambda m=m: build(m, arms, learning, around, **options)) for m in (ours, real)
    )
    if isinstance(expected, Exception):
        assert isinstance(found, TypeError | ValueError), (found, expected)
    else:
        for name in "learning_policy", "neighborhood_policy":
            assert repr(getattr(found, name)) == repr(getattr(expected, name))
