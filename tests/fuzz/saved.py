"""Targets that load a damaged file whose checksum is right, and then use what was loaded."""

import io
from contextlib import suppress
from functools import partial

import numpy as np
from line_up import ARMS, FIXTURES, NEURAL

import fastbandit as fb
from fastbandit import saving
from fastbandit.saving import container
from fuzz.damage import damaged_array, damaged_value, written

FILES = {path.stem.partition("-")[2]: path for path in sorted(FIXTURES.glob("saved/*.fb"))}
ON_JAX = {*NEURAL, "DQN", "ActorCritic", "DDPG"}


def unpacked(data):
    header, arrays = container.read(io.BytesIO(data), "")
    del header["arrays"]
    return header, arrays


def packed(header, arrays):
    container.write(file := io.BytesIO(), header, arrays)
    return file.getvalue()


def load_damaged(rng, folder, kinds):
    kind = rng.choice(kinds)
    header, arrays = unpacked(FILES[kind].read_bytes())
    for _ in range(rng.choice([1, 1, 2, 3])):
        if rng.random() < 0.5:
            name = rng.choice(list(arrays))
            arrays[name] = damaged_array(rng, arrays[name])
        else:
            name = rng.choice(list(header))
            header[name] = damaged_value(rng, header[name])
    loaded = fb.load(written(folder / f"{kind}.fb", packed(header, arrays)))
    for use in uses(loaded):
        # Its settings may now rule out these arms or rewards, and its weights may diverge.
        with suppress(ValueError, FloatingPointError):
            use()
    saving.to_bytes(loaded)


def uses(loaded):
    """Calls that between them read and change all of its state."""
    if isinstance(loaded, fb.Policy):
        return _policy_uses(loaded)
    if isinstance(loaded, fb.Joiner):
        return _joiner_uses(loaded)
    if isinstance(loaded, fb.feed.InterestSelector):
        return _selector_uses(loaded)
    if isinstance(loaded, fb.feed.QuotaTuner):
        observe = partial(loaded.observe, (5, 100), (4, 100))
        return [observe, loaded.best, loaded.propose, observe, loaded.best]
    return _agent_uses(loaded)


def _policy_uses(policy):
    rng, arms = np.random.default_rng(0), [*ARMS, "new"]
    X = rng.normal(size=(70, policy._schema.width if policy._schema else 1))
    shown, rewards, x = arms * 14, rng.integers(2, size=70), X[0]
    log = fb.Log(shown, rewards, X, propensities="uniform")
    reads = [partial(read, x) for read in (policy.select, policy.scores, policy.probabilities)]
    yield from reads
    yield lambda: policy.select_batch(X, arms)
    yield lambda: policy.learn(policy.decide(x, arms, k=5), 1)
    yield lambda: fb.merge([policy, policy._blank()])
    if type(policy).__name__ not in ON_JAX:
        yield lambda: fb.replay(policy, log, runs=1)
    yield lambda: policy.remove_arms(policy.arms[:1])
    yield lambda: policy.update_batch(shown, rewards, X)
    yield from reads


def _joiner_uses(joiner):
    for decision, *_ in list(joiner._open.values()):
        for arm in decision.arms:
            yield partial(joiner.reward, decision.id, arm, now=decision.time)
    overtaken = (FIXTURES / "saved/format1-overtaken.json").read_text()
    yield lambda: joiner.shown(fb.Decision.from_json(overtaken))
    yield lambda: joiner.flush(1e6)
    yield from _policy_uses(joiner.policy)


def _selector_uses(selector):
    for now in 9, 1e5, 1e9:
        yield partial(selector.recall, "ann", 1, now=now)
        yield partial(selector.counts, "ann", now=now)
        yield partial(selector.add, "ann", dict.fromkeys(["a", *range(9)], (2, 1)), now=now)
        yield partial(selector.select, "ann", 2, now=now)


def _agent_uses(agent):
    def step(visit):
        state = agent.observation_space.sample()
        agent.act(state, False)
        agent.update(state, agent.act(state, visit=visit), 1.0, state, False, visit=visit)

    agent.observation_space.seed(0)
    return [partial(step, visit) for visit in ["ann", 7, None] * 8]


TARGETS = {
    "load": partial(load_damaged, kinds=[kind for kind in FILES if kind not in ON_JAX]),
    "load-jax": partial(load_damaged, kinds=[kind for kind in FILES if kind in ON_JAX]),
}
