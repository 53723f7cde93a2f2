"""The policies beyond LinUCB, on the news day."""

from functools import cache

import jax
import neural_rivals
import numpy as np
import pytest
from rivals import TunedHybrid

import fastbandit as fb
from fastbandit.evaluation.news import FIRST_ID, news_day

day = cache(news_day)
CALLS = 2000
LINEAR = {
    "Auto": fb.Auto(5),
    "Hierarchical": fb.Hierarchical(fb.LinUCB(5, alpha=0.3), [fb.LinUCB(5)] * 2),
    "HybridLinUCB": fb.HybridLinUCB(5, 5),
    "LinTS": fb.LinTS(5),
    "LogisticUCB": fb.LogisticUCB(5),
    "NeuralLinear": fb.NeuralLinear(5),
}


@pytest.mark.parametrize("library", ["fastbandit", "LinUCB"])
@pytest.mark.parametrize("name", LINEAR)
def test_replay_beside_linucb(measure, name, library):
    policy = LINEAR[name] if library == "fastbandit" else fb.LinUCB(5)
    measure("Replay", name, library, lambda: fb.replay(policy, day(), runs=1), len(day()))


def pool_of(row):
    offers = day()._offers
    start, stop = offers.offsets[offers.pool[row] : offers.pool[row] + 2]
    return [offers.ids[code] for code in offers.members[start:stop]]


@pytest.mark.parametrize("library", ["fastbandit", "NumPy"])
@pytest.mark.parametrize("call", ["select", "update", "replay"])
def test_hybrid(measure, call, library):
    log = day()[:CALLS]
    ours, theirs = (
        fb.HybridLinUCB(5, 5, alpha=0.2, ties="first"),
        TunedHybrid(5, day().arm_features),
    )
    ours.add_arms(day().arm_features)
    events = list(zip(log.arms.tolist(), log.rewards.tolist(), log.contexts, strict=True))
    for event in events:
        ours.update(*event)
        theirs.update(*event)
    pool, contexts = pool_of(0), list(log.contexts)
    assert [ours.select(x, pool) for x in contexts] == [theirs.select(x, pool) for x in contexts]
    policy = ours if library == "fastbandit" else theirs

    def loop():
        for event in events:
            if theirs.select(event[2], pool) == event[0]:
                theirs.update(*event)

    job, rows = {
        "select": (lambda: [policy.select(x, pool) for x in contexts], CALLS),
        "update": (lambda: [policy.update(*event) for event in events], CALLS),
        "replay": (lambda: fb.replay(ours, day(), runs=1), len(day())),
    }[call]
    if (call, library) == ("replay", "NumPy"):
        job, rows = loop, CALLS
    measure("HybridLinUCB", call, library, job, rows)


def plain_events(rows):
    """Contexts, masks of the candidates, noise, arms and rewards."""
    log, arms = day()[:rows], len(day().arm_features)
    pools, first, which = np.unique(log._offers.pool, return_index=True, return_inverse=True)
    masks = np.zeros((len(pools), arms), bool)
    for mask, row in zip(masks, first, strict=True):
        mask[np.subtract(pool_of(row), FIRST_ID)] = True
    noise = np.random.default_rng(0).gumbel(size=(rows, arms)).astype("f")
    shown = (log.arms - FIRST_ID).astype("i")
    return log.contexts.astype("f"), masks[which], noise, shown, log.rewards.astype("f")


def plain_network():
    return neural_rivals.start(5, *fb.MLPBandit(5).hidden, len(day().arm_features))


@pytest.mark.parametrize("library", ["fastbandit", "lax.scan", "jitted calls"])
def test_neural_replay(measure, library):
    rows = 5 * CALLS if library == "jitted calls" else len(day())
    events, state = plain_events(rows), plain_network()
    on_device = jax.device_put(events)
    job = {
        "fastbandit": lambda: fb.replay(fb.MLPBandit(5), day(), runs=1).n_matched,
        "lax.scan": lambda: int(neural_rivals.scan_replay(state, on_device)),
        "jitted calls": lambda: neural_rivals.loop_replay(state, events),
    }[library]
    assert 18 < rows / job() < 26
    measure("MLPBandit", "replay", library, job, rows)


@pytest.mark.parametrize("library", ["fastbandit", "jitted calls"])
@pytest.mark.parametrize("call", ["select", "update", "select then update"])
def test_neural_call(measure, call, library):
    log, pool, events = day()[:CALLS], pool_of(0), list(zip(*plain_events(CALLS), strict=True))
    policy = fb.replay(fb.MLPBandit(5), day()[:100_000], runs=1).policies[0]
    rows = list(zip(log.arms.tolist(), log.rewards.tolist(), log.contexts, strict=True))
    start = plain_network()

    def plain_updates():
        state = start
        for x, _, _, arm, reward in events:
            state = neural_rivals.update(state, x, arm, reward)
        jax.block_until_ready(state)

    def plain_rounds():
        state = start
        for x, offered, noise, arm, reward in events:
            int(neural_rivals.select(state[0], x, offered, noise))
            state = neural_rivals.update(state, x, arm, reward)

    jobs = {
        "select then update": (
            lambda: [(policy.select(row[2], pool), policy.update(*row)) for row in rows],
            plain_rounds,
        ),
        "select": (
            lambda: [policy.select(x, pool) for _, _, x in rows],
            lambda: [int(neural_rivals.select(start[0], *event[:3])) for event in events],
        ),
        "update": (lambda: [policy.update(*row) for row in rows], plain_updates),
    }
    measure("MLPBandit", call, library, jobs[call][library != "fastbandit"], CALLS)
