"""LinUCB on input that nothing was tuned for, beside NumPy that is written for that input."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from rivals import ALPHA, Ours, TunedNumpy, loop_replay, traffic

import fastbandit as fb
from fastbandit_kernels import ridge

TABLE = "Untuned input"
FORMS = {
    "float32": lambda x: x.astype("f"),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "lists": lambda x: x.tolist(),
}


def trained(features, arms, rows=20_000):
    events = traffic(features, arms, rows, seed=0)
    return Ours(features, arms).train(*events), TunedNumpy(features, arms).train(*events)


def each(call, *columns):
    return lambda: list(map(call, *columns)), len(columns[0])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(6, 20), (32, 100)], ids=str)
def test_forms_of_context(measure_all, form, shape):
    ours, theirs = trained(*shape)
    table = FORMS[form](traffic(*shape, 5000, seed=1)[2])
    rows, name = list(table[:1000]), "{} x {}".format(*shape)
    jobs = {
        "fastbandit": each(ours.select, rows),
        "NumPy": each(lambda x: theirs.select(np.asarray(x)), rows),
    }
    measure_all(TABLE, f"{form}, select, {name}", jobs)
    jobs = {
        "fastbandit": (lambda: ours.select_batch(table), 5000),
        "NumPy": (lambda: theirs.select_batch(np.asarray(table)), 5000),
    }
    measure_all(TABLE, f"{form}, select_batch, {name}", jobs)


def select_among(model, x, rows):
    inverse = model.inverse.take(rows, 0)
    variance = (inverse.reshape(-1, len(x)) @ x).reshape(-1, len(x)) @ x
    return rows[(model.theta.take(rows, 0) @ x + ALPHA * np.sqrt(variance)).argmax()]


@pytest.mark.parametrize("ids", [int, str])
@pytest.mark.parametrize("features", [6, 32])
def test_200_of_100_000_arms(measure_all, ids, features):
    """Each call has other candidates, and string ids are new objects, as from a request."""
    arms, rewards, contexts = traffic(features, 100_000, 300_000, seed=0)
    ours = fb.LinUCB(features, alpha=ALPHA, intercept=False)
    ours.update_batch(list(map(ids, arms.tolist())), rewards, contexts)
    theirs = TunedNumpy(features, 100_000)
    theirs.theta += 0.01
    rng, row_of = np.random.default_rng(1), {ids(arm): arm for arm in range(100_000)}
    pools = [list(map(ids, rng.choice(100_000, 200, False).tolist())) for _ in range(300)]

    def select(x, pool):
        rows = pool if ids is int else map(row_of.__getitem__, pool)
        return select_among(theirs, x, np.fromiter(rows, int, len(pool)))

    rows = list(contexts[:300])
    jobs = {"fastbandit": each(ours.select, rows, pools), "NumPy": each(select, rows, pools)}
    measure_all(TABLE, f"200 of 100,000 {ids.__name__} ids, {features} features", jobs)


def test_string_ids_in_batches(measure_all):
    arms, rewards, contexts = traffic(6, 20, 100_000, seed=0)
    names = np.array([f"article-{arm}" for arm in range(20)])[arms].tolist()
    row_of, ours = (
        {f"article-{arm}": arm for arm in range(20)},
        fb.LinUCB(6, alpha=ALPHA, intercept=False),
    )

    def update():
        rows = np.fromiter(map(row_of.__getitem__, names), int, len(names))
        TunedNumpy(6, 20).update_batch(rows, rewards, contexts)

    jobs = {"fastbandit": lambda: ours.update_batch(names, rewards, contexts), "NumPy": update}
    measure_all(TABLE, "str ids, update_batch", {k: (job, len(arms)) for k, job in jobs.items()})


def test_512_features(measure_all):
    (ours, theirs), (arms, rewards, contexts) = trained(512, 20), traffic(512, 20, 40, seed=1)
    for call, columns in ("select", [contexts]), ("update", [arms.tolist(), rewards, contexts]):
        models = {"fastbandit": ours, "NumPy": theirs}
        jobs = {name: each(getattr(model, call), *columns) for name, model in models.items()}
        measure_all(TABLE, f"512 features, {call}", jobs)


def test_one_hot_contexts(measure_all):
    """Five categories of 40 levels. NumPy reads only the cells that the ones pick out."""
    rng = np.random.default_rng(0)
    contexts = np.eye(40)[rng.integers(40, size=(20_000, 5))].reshape(-1, 200)
    events = np.arange(20_000) % 50, 1.0 * (rng.random(20_000) < 0.05), contexts
    ours, theirs = Ours(200, 50).train(*events), TunedNumpy(200, 50).train(*events)
    cells, thetas = theirs.inverse.transpose(1, 2, 0).copy(), theirs.theta.T.copy()

    def select(x):
        (ones,) = x.nonzero()
        variance = cells[ones[:, None], ones].sum((0, 1))
        return (thetas[ones].sum(0) + ALPHA * np.sqrt(variance)).argmax()

    rows = list(contexts[:500])
    assert list(map(ours.select, rows)) == list(map(select, rows))
    jobs = {"fastbandit": each(ours.select, rows), "NumPy": each(select, rows)}
    measure_all(TABLE, "one-hot, 200 x 50, select", jobs)


def test_another_pool_on_every_line(measure_all):
    rng, rows = np.random.default_rng(0), 100_000
    pools = rng.random((rows, 100)).argsort(1)[:, :20].copy()
    _, rewards, contexts = traffic(6, 100, rows, seed=0)
    shown = pools[np.arange(rows), rng.integers(20, size=rows)]
    log = fb.Log(shown, rewards, contexts, candidates=pools, propensities="uniform")

    def textbook():
        model, offsets = TunedNumpy(6, 100), 20 * np.arange(rows + 1)
        events = shown, rewards, contexts, np.arange(rows), offsets, pools.ravel()
        return loop_replay(model.inverse, model.theta, *events)

    policy = fb.LinUCB(6, alpha=ALPHA, intercept=False)
    jobs = {"fastbandit": (lambda: fb.replay(policy, log, runs=1), rows), "Numba": (textbook, rows)}
    measure_all(TABLE, "another pool each line, replay", jobs)

    ours, theirs = trained(6, 100)

    def select_batch(pools):
        chosen = []
        for start in range(0, rows, 256):
            x, pool = contexts[start : start + 256], np.asarray(pools[start : start + 256])
            squares = (x[:, :, None] * x[:, None]).reshape(len(x), -1, 1)
            variance = theirs.inverse.reshape(100, -1).take(pool, 0) @ squares
            scores = theirs.theta.take(pool, 0) @ x[..., None] + ALPHA * np.sqrt(variance)
            chosen.append(np.take_along_axis(pool, scores.argmax(1), 1))
        return np.concatenate(chosen).ravel()

    for form, given in ("an array", pools), ("lists", pools.tolist()):
        calls = {"fastbandit": partial(ours.select_batch, contexts), "NumPy": select_batch}
        assert np.array_equal(*(call(given) for call in calls.values()))
        jobs = {library: (partial(call, given), rows) for library, call in calls.items()}
        measure_all(TABLE, f"another pool each line, select_batch from {form}", jobs)


@pytest.mark.parametrize("build", ridge.RUNNABLE[:-1])
@pytest.mark.parametrize("shape", [(6, 20), (32, 100)], ids=str)
def test_narrower_builds(measure_all, monkeypatch, build, shape):
    """NumPy keeps this CPU's widest instructions."""
    monkeypatch.setattr(ridge, "IN_USE", build)
    models = dict(zip(("fastbandit", "NumPy"), trained(*shape), strict=True))
    contexts, name = traffic(*shape, 5000, seed=1)[2], "{} x {}".format(*shape)
    jobs = {library: each(model.select, list(contexts[:1000])) for library, model in models.items()}
    measure_all(TABLE, f"{build} build, select, {name}", jobs)
    jobs = {k: (lambda m=model: m.select_batch(contexts), 5000) for k, model in models.items()}
    measure_all(TABLE, f"{build} build, select_batch, {name}", jobs)


NUMPY_REPLAY = """
import sys, numpy as np, polars
table = polars.read_csv(sys.argv[1])
arms, rewards = np.unique(table["arm"], return_inverse=True)[1], table["reward"].to_numpy()
contexts = np.c_[np.ones(len(arms)), table.select("^x_.*$").to_numpy()]
inverse, theta = np.tile(np.eye(6), (20, 1, 1)), np.zeros((20, 6))
for arm, reward, x in zip(arms.tolist(), rewards.tolist(), contexts):
    gains = (inverse.reshape(-1, 6) @ x).reshape(-1, 6)
    if (theta @ x + 0.2 * np.sqrt(gains @ x)).argmax() == arm:
        step = gains[arm] / (1 + gains[arm] @ x)
        theta[arm] += step * (reward - theta[arm] @ x)
        inverse[arm] -= np.outer(gains[arm], step)
"""


@pytest.mark.parametrize("rows", [2000, 500_000])
def test_command_line(measure_all, tmp_path, rows):
    """A whole process, beside a script on Polars and NumPy that gives no interval."""
    fb.Log(*traffic(5, 20, rows, seed=0), propensities="uniform").write(
        path := tmp_path / "log.csv"
    )
    commands = {
        "fastbandit": ["-m", "fastbandit", "replay", path, "--policy", "linucb", "--runs", "1"],
        "NumPy": ["-c", NUMPY_REPLAY, path],
    }
    jobs = {
        name: (lambda c=words: subprocess.check_output([sys.executable, *c]), rows)
        for name, words in commands.items()
    }
    measure_all(TABLE, f"command line, CSV of {rows:,}", jobs)
