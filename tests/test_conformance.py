"""What every policy must do."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from line_up import (
    ARMS,
    AUTO,
    FADING,
    FIXTURES,
    NEURAL,
    ONLINE,
    ORDER_FREE,
    X,
    all_but,
    future,
    recorded_scores,
    scores,
    traffic,
    trained,
)

import fastbandit as fb


def test_an_excluded_arm_is_never_chosen(make):
    policy = trained(make, epsilon=0.3)
    assert {policy.select(X, ["b", 4]) for _ in range(300)} == {"b", 4}
    chances = policy.probabilities(X, ["b", 4])
    assert list(chances) == ["b", 4]
    assert sum(chances.values()) == pytest.approx(1, abs=1e-12)


def test_four_fresh_arms_get_a_quarter_each(make):
    policy = make(seed=0)
    assert list(policy.probabilities(X, ARMS).values()) == pytest.approx([0.25] * 4, abs=1e-15)
    counts = Counter(policy.select(X, ARMS) for _ in range(4000))
    assert all(880 < counts[arm] < 1120 for arm in ARMS)


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_reported_probabilities_match_observed_frequencies(make, epsilon):
    policy, offered, draws = trained(make, epsilon=epsilon), [*ARMS, "new", "newer"], 40_000
    counts = Counter(policy.select_batch([X] * draws, offered))
    for arm, chance in policy.probabilities(X, offered).items():
        assert chance >= epsilon / 6
        assert abs(counts[arm] / draws - chance) <= 4.5 * np.sqrt(chance * (1 - chance) / draws)


def test_it_learns_the_better_arm(make, name):
    exploring = {"epsilon": 0.1} if name == "LinGreedy" else {}  # it has no other way
    policy, rng = make(seed=0, arms=[0, 1, 2], **exploring), np.random.default_rng(0)
    for _ in range(2000):
        if name == "MixedHierarchical":  # whose experts explore, which only `learn` can credit
            decision = policy.decide(X)
            policy.learn(decision, rng.random() < (0.1, 0.9, 0.2)[decision.arm])
        else:
            policy.update(arm := policy.select(X), rng.random() < (0.1, 0.9, 0.2)[arm], X)
    assert policy.scores(X)[1].mean == pytest.approx(0.9, abs=0.05)
    assert policy.probabilities(X)[1] > (0.33 if isinstance(policy, fb.Random) else 0.75)


def test_reading_creates_no_state_and_spares_the_random_state(make):
    policy, twin = trained(make), trained(make)
    policy.scores(X, ["stranger", "a"])
    policy.probabilities(X, ["stranger", "a"])
    assert future(policy) == future(twin)
    assert "new" not in policy.arms


def test_an_open_set_grows_by_update_and_add(make):
    policy = make()
    with pytest.raises(ValueError, match="no arms yet"):
        policy.select(X)
    policy.update(np.int32(7), 1, X)
    policy.add_arms([np.str_("7"), 7])
    assert [(type(arm), arm) for arm in policy.arms] == [(int, 7), (str, "7")]
    assert list(policy.scores(X)) == [7, "7"]
    assert type(policy.select(X, np.array([5, 6]))) is int
    assert type(policy.select(X, np.array(["p", "q"]))) is str


def test_a_closed_set_refuses_strangers_until_they_are_added(make):
    policy = make(arms=ARMS)
    for call in (
        lambda: policy.select(X, ["a", "z"]),
        lambda: policy.update("z", 1, X),
        lambda: policy.update_batch(["a", "z"], [1, 1], [X, X]),
        lambda: policy.select_batch([X, X], [["a"], ["z"]]),
    ):
        with pytest.raises(ValueError, match="unknown arm 'z'"):
            call()
    policy.add_arms(["z"])
    assert policy.select(X, ["z"]) == "z"


def test_growth_and_removal_leave_other_scores_as_they_were(make):
    policy = trained(make)
    before = policy.scores(X, ARMS)
    policy.add_arms(range(100, 3000))
    assert policy.scores(X, ARMS) == before
    policy.remove_arms(["a", *range(100, 3000)])
    assert set(policy.scores(X)) == {"b", 3, 4}
    assert policy.scores(X, ARMS) == {**before, "a": policy.scores(X, ["cold"])["cold"]}


def test_a_recycled_slot_serves_like_a_new_one(make):
    recycling, growing = trained(make), trained(make)
    recycling.remove_arms(["a"])
    for policy in recycling, growing:
        policy.update("fresh", 1, X)
    assert recycling.scores(X, ["fresh"]) == growing.scores(X, ["fresh"])


@all_but(FADING | ONLINE)  # where an update changes other arms unequally
def test_arms_that_saw_the_same_tie_exactly(make):
    policy = trained(make)
    policy.update("first", 1, X)
    policy.remove_arms(["a"])
    policy.update("second", 1, X)
    first, second = policy.scores(X, ["first", "second"]).values()
    assert first == second
    chances = policy.probabilities(X, ["first", "second"])
    assert chances["first"] == chances["second"]


def test_a_reused_candidate_list_follows_changes(make):
    policy, offered = make(), ["a", "b"]
    policy.select(X, offered)
    policy.update("a", 1, X)
    assert policy.scores(X, offered)["a"].mean > policy.scores(X, offered)["b"].mean
    offered[:] = ["c", "d"]
    assert policy.select(X, offered) in offered


@pytest.mark.parametrize("per_row", [False, True])
def test_select_batch_repeats_single_calls(make, per_row):
    policy, twin = trained(make, epsilon=0.2), trained(make, epsilon=0.2)
    contexts = traffic(203, seed=5)[2]
    lists = [[*ARMS, "x", "y"][i // 50 :] if per_row else ARMS for i in range(len(contexts))]
    chosen = policy.select_batch(contexts, lists if per_row else ARMS)
    assert chosen.tolist() == list(map(twin.select, contexts, lists))
    assert future(policy) == future(twin)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, lambda a: a.astype(str)])
def test_select_batch_takes_other_candidates_in_every_row(make, form):
    policy, twin, contexts = trained(make), trained(make), traffic(40, seed=5)[2]
    lists = form(np.random.default_rng(0).random((40, 9)).argsort(1)[:, :4])
    assert policy.select_batch(contexts, lists).tolist() == list(map(twin.select, contexts, lists))


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ([[1, 2], [3, 3]], "3 twice"),
        (np.array([[1, 2], [3, 3]]), "3 twice"),
        ([[1], []], "at least one"),
        (np.empty((2, 0), int), "at least one"),
        ([[1], [True]], "bool"),
        ([[1], [1.0]], "float"),
        (np.ones((2, 1)), "float"),
    ],
)
def test_a_bad_list_in_a_batch_draws_nothing(lists, cause):
    policy, twin = trained(fb.Thompson), trained(fb.Thompson)
    with pytest.raises((ValueError, TypeError), match=cause):
        policy.select_batch(None, lists)
    assert future(policy) == future(twin)


@pytest.mark.parametrize("rows", [0, 1, 500, 150_000])
def test_update_batch_repeats_single_calls(make, name, rows):
    rows = min(rows, 1500) if name in NEURAL else rows
    arms, rewards, contexts = traffic(rows)
    weights = np.random.default_rng(1).integers(3, size=rows) / 2
    policy, twin = trained(make), trained(make)
    policy.update_batch(arms, rewards, contexts, weights=weights)
    for arm, reward, x, weight in zip(arms, rewards, contexts, weights, strict=True):
        twin.update(arm, reward, x, weight=weight)
    single = name in ONLINE  # precision
    np.testing.assert_allclose(scores(policy), scores(twin), rtol=1e-4 if single else 1e-9)


def test_a_weight_scales_an_event(make):
    before = trained(make).scores(X)
    arm = max(before, key=lambda each: sum(before[each]))  # so that it trains the expert on show

    def mean_after(weight):
        policy = trained(make)
        policy.update(arm, 1, X, weight=weight)
        return policy.scores(X)[arm].mean

    assert before[arm].mean == mean_after(0) < mean_after(0.5) < mean_after(3)


@all_but(FADING | ONLINE | AUTO | {"LogisticUCB"})  # where a weighted event is one step
def test_a_weight_counts_as_repeats(make):
    policy, twin = trained(make), trained(make)
    policy.update("a", 1, X, weight=3)
    policy.update("b", 1, X, weight=0)
    twin.update_batch(["a"] * 3, [1] * 3, [X] * 3)
    np.testing.assert_allclose(scores(policy), scores(twin), rtol=1e-12)


SLATE = fb.Decision("id", 0, ["a", "fresh"], [0.5, 1], X, ["a", "fresh"])
BAD_CALLS = {
    "NaN reward": lambda p: p.update("fresh", np.nan, X),
    "infinite reward": lambda p: p.update("a", np.inf, X),
    "huge reward": lambda p: p.update("a", 10**400, X),
    "text reward": lambda p: p.update("a", "1", X),
    "no reward": lambda p: p.update("a", None, X),
    "negative weight": lambda p: p.update("a", 1, X, weight=-1),
    "float arm": lambda p: p.update(3.0, 1, X),
    "bool arm": lambda p: p.select(X, [True, 4]),
    "no candidates": lambda p: p.select(X, []),
    "repeated candidates": lambda p: p.select(X, ["a", "b", "a"]),
    "repeated strangers": lambda p: p.select(X, ["z", "b", "z"]),
    "bare string": lambda p: p.select(X, "ab"),
    "bare string in a batch": lambda p: p.select_batch([X, X], "ab"),
    "bare string to add": lambda p: p.add_arms("xy"),
    "bad arm among good": lambda p: p.add_arms(["x", None]),
    "unknown arm to remove": lambda p: p.remove_arms(["a", "z"]),
    "NaN in the last row": lambda p: p.update_batch(["a", "fresh"], [1, np.nan], [X, X]),
    "negative weights": lambda p: p.update_batch(["a", "b"], [1, 1], [X, X], weights=[1, -1]),
    "short rewards": lambda p: p.update_batch(["a", "b"], [1], [X, X]),
    "too few lists": lambda p: p.select_batch([X, X, X], [["a"], ["b"]]),
    "too long a slate": lambda p: p.decide(X, ARMS, k=5),
    "an empty slate": lambda p: p.decide(X, ARMS, k=0),
    "a time in milliseconds": lambda p: p.decide(X, ARMS, now=1.7e12),
    "a NaN in the last slot": lambda p: p.learn(SLATE, [1, np.nan]),
    "too few rewards": lambda p: p.learn(SLATE, [1]),
    "an empty last list": lambda p: p.select_batch([X, X], [["a"], []]),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_input_raises_and_changes_nothing(make, call):
    policy = trained(make)
    with pytest.raises((ValueError, TypeError), match=r"got|expected"):
        call(policy)
    assert future(policy) == future(trained(make))


@pytest.mark.parametrize(
    "options",
    [{"epsilon": 1.5}, {"epsilon": np.nan}, {"ties": "last"}, {"seed": 0.5}, {"arms": [1, 1]}],
)
def test_bad_settings_are_refused(make, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        make(**options)


def test_settings_cannot_be_changed_in_vain(make):
    policy = make(epsilon=0.25)
    with pytest.raises(AttributeError, match="fixed"):
        policy.epsilon = 0.5
    assert policy.epsilon == 0.25


def test_seeds_repeat_and_differ(make):
    assert future(make(seed=2**70)) == future(make(seed=2**70))
    assert future(make(seed=1)) != future(make(seed=2))
    assert future(make()) != future(make())


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_goes_on_like_an_unbroken_run(make, clone):
    policy = trained(make, epsilon=0.2)
    policy.add_arms(["idle"])
    future(policy)
    twin = clone(policy)
    for each in policy, twin:
        each.update_batch(*traffic(seed=3))
    assert future(twin) == future(policy)
    unseeded = make()
    assert future(clone(unseeded)) != future(clone(unseeded))


def test_pickles_of_format_1_still_load(name):
    saved = {}
    for path in FIXTURES.glob("format1*.pickle"):
        saved |= pickle.loads(path.read_bytes())
    np.testing.assert_allclose(scores(saved[name]), recorded_scores(name)[0], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", [None, 1])
def test_forked_processes_explore_apart_unless_seeded(make, seed):
    policy = make(seed=seed)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.write(writer, pickle.dumps(future(policy)))
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert (pickle.load(pipe) == future(policy)) == (seed is not None)
    os.waitpid(child, 0)


def test_eight_threads_lose_no_update(make, name):
    policy, twin = make(arms=ARMS), make(arms=ARMS)
    small = traffic(300)
    large = traffic(1000 if name in NEURAL else 130_000)  # it releases the GIL

    def work(thread):
        for arm, reward, x in zip(*small, strict=True):
            policy.update(arm, reward, x)
            policy.add_arms([f"own {thread}"])
            assert policy.select(x, ARMS) in ARMS
            policy.remove_arms([f"own {thread}"])
        policy.update_batch(*large)
        assert set(policy.select_batch(large[2][:40_000], ARMS)) <= set(ARMS)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(work, range(8)))
    finally:
        sys.setswitchinterval(usual)
    assert policy.arms == ARMS
    if name not in FADING:
        assert policy._export()["total_weight"] == 8 * (len(small[0]) + len(large[0]))
    if name in ORDER_FREE:
        for batch in small, large:
            twin.update_batch(*batch, weights=np.full(len(batch[0]), 8))
        np.testing.assert_allclose(scores(policy), scores(twin), rtol=1e-8)


def test_an_interrupted_batch_changes_nothing():
    policy, rng = fb.LinUCB(256, arms=range(50)), np.random.default_rng(0)
    rows = np.tile(rng.normal(size=(50, 256)), (2000, 1))
    policy.update(0, 1, rows[0])
    before = policy.scores(rows[0])

    def interrupt_once_inside():
        # Reading blocks while the batch holds the policy, which is the cue.
        while True:
            reader = threading.Thread(target=lambda: policy.arms)
            reader.start()
            reader.join(0.02)
            if reader.is_alive():
                return signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def on_signal(*_):  # as one that saves before exit would
        assert copy.copy(policy).scores(rows[0]) == before
        with pytest.raises(RuntimeError, match="in the middle of another call"):
            policy.update(0, 1, rows[0])
        raise KeyboardInterrupt

    threading.Thread(target=interrupt_once_inside, daemon=True).start()
    usual = signal.signal(signal.SIGINT, on_signal)
    try:
        with pytest.raises(KeyboardInterrupt):
            policy.update_batch(np.arange(len(rows)) % 50, np.ones(len(rows)), rows)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert policy.scores(rows[0]) == before


def test_a_signals_handler_may_update_during_short_batches():
    script = """
import signal, fastbandit as fb
policy, rows = fb.LinUCB(1), [[1], [2]]
def teach(*_):
    policy.update(1, 1, [1])
    signal.setitimer(signal.ITIMER_REAL, 0.0005)
signal.signal(signal.SIGALRM, teach)
teach()
for lists in [None, [1, 2], [[1], [2, 3]]] * 5000:
    policy.select_batch(rows, lists)
signal.signal(signal.SIGALRM, signal.SIG_IGN)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60, check=False).returncode == 0


def test_a_batch_of_int_choices_is_an_int_array():
    chosen = fb.UCB1(ties="first").select_batch(None, [[1, "z"], [1], [2]] * 3)
    assert chosen.dtype == np.int64
