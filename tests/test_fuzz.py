"""A short run of the fuzzer, and what longer ones have found."""

import math
from operator import setitem

import numpy as np
import pytest
from fuzz.cases import TARGETS, is_accepted
from fuzz.saved import FILES, packed, unpacked

from fastbandit import saving
from fastbandit.serving.wire import Batch

QUICK = [target for target in TARGETS if target != "load-jax"]  # JAX compiles for each new shape


@pytest.mark.parametrize("target", QUICK)
def test_damaged_input_is_used_or_clearly_refused(target, tmp_path):
    outcomes = {is_accepted(target, number, tmp_path) for number in range(400)}
    assert True in outcomes  # or the damage never gets past the first check


def interest(clicks, misses):
    """The first tag's counts, in a saved profile."""
    return lambda _, arrays: arrays["profiles"].view(np.float32).put([3, 4], [clicks, misses])


def number(array, at, value):
    return lambda _, arrays: arrays[array].put(at, value)


def field(**changes):
    return lambda fields, _: fields.update(changes)


@pytest.mark.parametrize(
    ("kind", "forge", "cause"),
    [
        ("InterestSelector", interest(-3, 1), "expected counts"),
        ("InterestSelector", interest(1, math.nan), "expected counts"),
        ("InterestSelector", interest(math.inf, 1), "expected counts"),
        ("InterestSelector", number("profiles", 0, math.nan), "time"),
        ("FadingThompson", number("common", 0, math.nan), "count of updates"),
        ("FadingThompson", number("common", 0, math.inf), "count of updates"),
        ("NeuralLinear", number("common", -4, math.nan), "remembered event"),
        ("TwoTowerBandit", number("common", -4, math.inf), "remembered event"),
        ("TwoTowerBandit", number("records", 0, math.nan), "serial"),
        ("FadingThompson", number("records", 0, 1e308), "shapes"),
        ("Auto", number("common", 124, -1e5), "moments"),
        ("Auto", number("common", 125, 1e308), "moments"),
        ("UCB1", field(total_weight=math.nan), "total_weight"),
        ("QuotaTuner", number("traffic", 0, 1e300), "clicks in"),
        ("QuotaTuner", number("sums", 0, math.nan), "not finite"),
        ("QuotaTuner", field(proposed=256), "dict of quotas"),
        ("QuotaTuner", field(proposals=None), "proposals"),
        ("QuotaTuner", field(key=0.5), "key"),
    ],
)
def test_a_file_that_would_fail_in_use_is_refused(kind, forge, cause):
    header, arrays = unpacked(FILES[kind].read_bytes())
    forge(header["policy"], arrays)
    with pytest.raises(ValueError, match=f"has been altered.*{cause}"):
        saving.from_bytes(packed(header, arrays))


def first_open(place, value):
    return lambda joiner: setitem(joiner["open"][0], place, value)


@pytest.mark.parametrize(
    ("forge", "cause"),
    [
        (lambda joiner: joiner["open"].append(joiner["open"][0]), "open twice"),
        (first_open(-1, ["a", None]), "must be a number"),
        (first_open(4, None), "must be a context"),
        (lambda joiner: joiner.update(closed_until=math.inf), "finite"),
    ],
)
def test_a_joiner_that_could_not_be_flushed_is_refused(forge, cause):
    header, arrays = unpacked(FILES["Joiner"].read_bytes())
    forge(header["joiner"])
    with pytest.raises(ValueError, match=f"has been altered.*{cause}"):
        saving.from_bytes(packed(header, arrays))


@pytest.mark.parametrize("until", [math.nan, math.inf, -1.0])
def test_a_batch_needs_a_real_time(until):
    text = Batch("w", 1, until, 0, [], []).fields()["batch"]
    assert Batch.parse({b"batch": text.encode()}) is None
