"""The same MABWiser code, with each import."""

import itertools

import mabwiser.mab
import numpy as np
import pytest

import fastbandit.compat.mabwiser

LIBRARIES = {"fastbandit": fastbandit.compat.mabwiser, "MABWiser": mabwiser.mab}
SHAPES = [(3, 3, 1000), (10, 20, 20_000), (50, 100, 100_000)]  # features, arms, rows
LINEAR = ["LinGreedy", "LinTS", "LinUCB"]
CONTEXT_FREE = ["EpsilonGreedy", "Popularity", "Random", "Softmax", "ThompsonSampling", "UCB1"]
each_library = pytest.mark.parametrize("library", LIBRARIES)
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def traffic(features, arms, rows):
    rng = np.random.default_rng(0)
    return (
        rng.integers(arms, size=rows),
        rng.integers(2, size=rows),
        rng.normal(size=(rows, features)),
    )


def fitted(library, shape, policy, around=None):
    module, events = LIBRARIES[library], traffic(*shape)
    around = around and getattr(module.NeighborhoodPolicy, around[0])(*around[1:])
    mab = module.MAB(list(range(shape[1])), getattr(module.LearningPolicy, policy)(), around)
    events = events if mab.is_contextual else events[:2]
    mab.fit(*events)
    return mab, events


def online(mab, contexts):
    def job():
        for x in contexts:
            mab.partial_fit([mab.predict(x)], [1], x)

    return job


def size(shape):
    return f"{shape[0]} x {shape[1]}"


@each_library
@each_shape
@pytest.mark.parametrize("policy", LINEAR + CONTEXT_FREE)
def test_online(measure, policy, shape, library):
    (mab, events), calls = fitted(library, shape, policy), 1000 if library == "fastbandit" else 20
    contexts = [[x] for x in events[2][:calls].tolist()] if policy in LINEAR else [None] * calls
    measure(
        "predict and partial_fit",
        f"{policy}, {size(shape)}",
        library,
        online(mab, contexts),
        calls,
        3,
    )


@each_library
@each_shape
@pytest.mark.parametrize("policy", LINEAR)
def test_batch_predict(measure, policy, shape, library):
    mab, events = fitted(library, shape, policy)
    x = events[2][:2000]
    measure(
        "predict, a row of a batch",
        f"{policy}, {size(shape)}",
        library,
        lambda: mab.predict(x),
        len(x),
        3,
    )


@pytest.mark.parametrize("library", [*LIBRARIES, "BLAS"])
@each_shape
def test_fit(measure, shape, library):
    mab, events = fitted("fastbandit" if library == "BLAS" else library, shape, "LinUCB")

    def gather_and_multiply():
        order = np.argsort(events[0].astype(np.int16), kind="stable")
        for rows in np.split(order, np.bincount(events[0]).cumsum()[:-1]):
            block = events[2].take(rows, 0)
            block.T @ block, events[1][rows] @ block

    job = gather_and_multiply if library == "BLAS" else lambda: mab.fit(*events)
    measure("fit, a row", f"LinUCB, {size(shape)}", library, job, shape[2])


@each_library
@each_shape
@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("name", ["Clusters", "KNearest", "LSHNearest", "Radius", "TreeBandit"])
def test_neighborhoods(measure, name, rows, shape, library):
    settings = {
        "KNearest": [20],
        "Radius": [0.95 * shape[0] ** 0.5],
        "TreeBandit": [{"max_depth": 4}],
    }
    mab, events = fitted(
        library,
        (*shape[:2], min(shape[2], 30_000)),
        "EpsilonGreedy",
        (name, *settings.get(name, [])),
    )
    x, calls = events[2][:rows] + 0.01, 20 if rows == 1 else 1
    row = f"{name}, {size(shape)}, {rows} a call"
    measure(
        "predict, a row",
        row,
        library,
        lambda: [mab.predict(x) for _ in range(calls)],
        rows * calls,
        3,
    )


@each_library
@pytest.mark.parametrize("policy", ["LinUCB", "ThompsonSampling", "UCB1"])
@pytest.mark.parametrize(
    "call", ["MAB", "add and remove", "predict_expectations", "fit lists", "warm_start"]
)
def test_other_calls(measure, call, policy, library):
    mab, events = fitted(library, SHAPES[1], policy)
    x, lists = (
        events[2][:1] if policy in LINEAR else None,
        [column[:1000].tolist() for column in events],
    )
    features, numbers = dict(enumerate(traffic(4, 1, 21)[2].tolist())), itertools.count()

    def churn(warms):
        mab.add_arm(20)
        if warms:
            mab.warm_start(features, 1.0)
        mab.remove_arm(20)

    job = {
        "MAB": lambda: type(mab)(mab.arms, mab.learning_policy, seed=next(numbers)),
        "add and remove": lambda: churn(False),
        "predict_expectations": lambda: mab.predict_expectations(x),
        "fit lists": lambda: mab.fit(*lists),
        "warm_start": lambda: churn(True),
    }[call]
    measure("Other calls", f"{call}, {policy}", library, lambda: [job() for _ in range(10)], 10, 3)
