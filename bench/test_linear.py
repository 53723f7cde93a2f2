"""LinUCB call by call and in batches. Libraries with the same model must make the same choices."""

from functools import lru_cache

import numpy as np
import pytest
from rivals import LINEAR, TunedNumpy, traffic

SHAPES = [(6, 20), (32, 100), (128, 1000)]


def rows_for(library, features, arms, most):
    """Fewer rows where each is slow, so that every round takes a fraction of a second."""
    slow = library not in ("fastbandit", "NumPy", "Numba")
    return int(np.clip((4e5 if slow else 2e8) // (arms * features**2), 8 if slow else 24, most))


@lru_cache(maxsize=1)
def history(features, arms):
    events = traffic(features, arms, max(20_000, arms * features), seed=0)
    return events, TunedNumpy(features, arms).train(*events)


@pytest.fixture(scope="module", params=SHAPES, ids=lambda shape: "{}x{}".format(*shape))
def shape(request):
    return request.param


@pytest.fixture(scope="module", params=LINEAR)
def library(request, shape):
    if request.param == "pymab" and shape[0] > 100:
        pytest.skip("pymab has no batch update, and training it row by row takes too long")
    return request.param


@pytest.fixture(scope="module")
def model(library, shape):
    return LINEAR[library](*shape).train(*history(*shape)[0])


def row_name(job, shape):
    return "{}, {} x {:,}".format(job, *shape)


def test_select(measure, library, shape, model):
    contexts = traffic(*shape, rows_for(library, *shape, 3000), seed=1)[2]
    inputs = list(map(model.native, contexts))
    if model.same_model:
        assert list(map(model.select, inputs)) == list(map(history(*shape)[1].select, contexts))
    job = row_name("select", shape)
    measure("LinUCB", job, library, lambda: list(map(model.select, inputs)), len(inputs))


def test_select_batch(measure, library, shape, model):
    if not hasattr(model, "select_batch"):
        pytest.skip("no batch form")
    contexts = traffic(*shape, int(np.clip(1e9 // (shape[1] * shape[0] ** 2), 256, 50_000)), 1)[2]
    assert list(model.select_batch(contexts)) == list(history(*shape)[1].select_batch(contexts))
    job = row_name("select_batch", shape)
    measure("LinUCB", job, library, lambda: model.select_batch(contexts), len(contexts))


def test_update(measure, library, shape, model):
    rows = 5000 if library in ("fastbandit", "NumPy", "Numba") else 50 // (1 + shape[1] // 100)
    arms, rewards, contexts = traffic(*shape, rows, seed=2)
    events = arms.tolist(), rewards.tolist(), list(map(model.native, contexts))
    job = row_name("update", shape)
    measure("LinUCB", job, library, lambda: list(map(model.update, *events)), rows)


def test_update_batch(measure, library, shape, model):
    if not hasattr(model, "update_batch"):
        pytest.skip("no batch form")
    events = traffic(*shape, 200_000, seed=3)
    job = row_name("update_batch", shape)
    measure("LinUCB", job, library, lambda: LINEAR[library](*shape).train(*events), 200_000)
