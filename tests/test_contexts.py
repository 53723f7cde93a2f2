"""Contexts in every form, and feature schemas."""

import pickle
from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastbandit as fb
from fastbandit_kernels import store

SCHEMA = {"age": float, "device": ["ios", "web"], "tier": [1, 2]}
RECORDS = [
    {"age": 30, "device": "web", "tier": 2},
    {"tier": 1, "device": "ios", "age": 0.5, "unused": None},
    {"age": True, "device": "tv", "tier": 9},
]
ENCODED = [[30, 0, 1, 0, 1], [0.5, 1, 0, 1, 0], [1, 0, 0, 0, 0]]
COLUMNS = {"tier": [2, 1, 9], "device": ["web", "ios", "tv"], "age": [30.0, 0.5, 1.0]}


def taught(features, table):
    policy = fb.LinUCB(features, ties="first")
    policy.update_batch(["a", "b", "a"], [1, 2, 3], table)
    return policy


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        lambda x: [np.float32(v) for v in x],
        lambda x: np.repeat(np.array(x, float), 2)[::2],
        lambda x: np.array(x[::-1], np.float32)[::-1],
        *(lambda x, kind=kind: np.array(x, kind) for kind in ("f2", "i1", "u8", ">f8", object)),
    ],
)
def test_any_numeric_form_gives_the_same_answer(form):
    x, policy, twin = [100, 0, 1, 2, 127], taught(5, ENCODED), taught(5, ENCODED)
    policy.update("a", 1, form(x))
    twin.update("a", 1, np.array(x, float))
    assert policy.scores(form(x)) == twin.scores(np.array(x, float))


@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, pd.DataFrame, np.ndarray.tolist])
def test_any_matrix_form_gives_the_same_answer(form):
    assert taught(5, form(np.array(ENCODED))).scores([1] * 5) == taught(5, ENCODED).scores([1] * 5)


def test_booleans_count_as_numbers():
    flags = np.array(ENCODED) > 0
    assert taught(5, flags).scores(flags[0]) == taught(5, flags * 1.0).scores(flags[0] * 1.0)


@pytest.mark.parametrize(
    "table",
    [
        RECORDS,
        COLUMNS,
        ENCODED,
        *(kind(COLUMNS) for kind in (pd.DataFrame, pl.DataFrame, pa.table)),
    ],
)
def test_a_schema_encodes_by_name(table):
    policy, plain = pickle.loads(pickle.dumps(taught(SCHEMA, table))), taught(5, ENCODED)
    assert policy.features == SCHEMA
    for record, row in zip(RECORDS, ENCODED, strict=True):
        assert policy.scores(record) == policy.scores(pd.Series(record)) == plain.scores(row)
    assert policy.select_batch(table).tolist() == plain.select_batch(ENCODED).tolist()


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (None, "got None"),
        ([1, 2], r"shape \(5,\), got \(2,\)"),
        (np.ones((1, 5)), r"got \(1, 5\)"),
        (np.array([0, 0, 0, np.nan, 0]), r"x\[3\] must be a finite number"),
        ([0, 0, 0, 0, 1e200], "no larger than 1e30"),
        (["1"] * 5, "must be a number"),
        (np.ones(5, complex), "real numbers"),
        ({"age": 1, "tier": 1}, "'device' is missing"),
        (defaultdict(int, age=1, tier=1), "'device' is missing"),
        ({"age": "old", "device": "ios", "tier": 1}, "age must be a number"),
        ({"age": 1, "device": None, "tier": 1}, "device must be a category"),
        ({"age": 1, "device": "ios", "tier": np.nan}, "tier must be a category"),
    ],
)
def test_a_bad_context_is_named_and_changes_nothing(x, message):
    policy = taught(SCHEMA, RECORDS)
    for call in lambda: policy.update("new", 1, x), lambda: policy.select(x):
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert policy.scores(RECORDS[0]) == taught(SCHEMA, RECORDS).scores(RECORDS[0])


def test_a_nan_in_the_last_row_of_a_large_batch_changes_nothing():
    policy, rows = taught(5, ENCODED), np.ones((100_000, 5))
    rows[-1, -1] = np.nan
    with pytest.raises(ValueError, match=r"X\[99999, 4\]"):
        policy.update_batch(["a"] * len(rows), np.ones(len(rows)), rows)
    assert policy.scores(rows[0]) == taught(5, ENCODED).scores(rows[0])


@pytest.mark.parametrize(
    ("features", "settings", "message"),
    [
        (3, {"l2": 0}, "l2 must be from"),
        (3, {"alpha": -1}, "alpha must be from"),
        (0, {}, "at least one feature"),
        (10**9, {}, "the limit is 4,096"),
        (["age"], {}, "a width or a schema"),
        ({"device": "ios"}, {}, "a list of categories"),
        ({"device": ["ios", "ios"]}, {}, "distinct"),
    ],
)
def test_bad_models_are_refused(features, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fb.LinUCB(features, **settings)


def test_a_model_past_the_size_limit_is_refused_whole(monkeypatch):
    policy = taught(5, ENCODED)
    monkeypatch.setattr(store, "MAX_MODEL_BYTES", 10_000)
    with pytest.raises(ValueError, match="remove old arms"):
        policy.update_batch(range(100), np.ones(100), np.ones((100, 5)))
    assert policy.arms == ["a", "b"]
