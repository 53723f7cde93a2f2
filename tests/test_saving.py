import io
import os
import resource
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from line_up import ARMS, ONLINE, POLICIES, X, future, recorded_scores, scores, traffic, trained

import fastbandit as fb
from fastbandit.saving import container

FIXTURES = Path(__file__).parent / "fixtures/saved"
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fb"


def test_train_save_load_train_equals_an_unbroken_run(make, path):
    policy = trained(make, epsilon=0.2, ties="first", arms=[*ARMS, "new", "newer"])
    future(policy)
    policy.save(path)
    loaded = fb.load(path)
    for each in policy, loaded:
        each.update_batch(*traffic(seed=3))
        each.add_arms(range(10, 50))
        each.update_batch(range(10, 50), np.ones(40), [X] * 40)
    assert (type(loaded), repr(loaded)) == (type(policy), repr(policy))
    assert future(loaded) == future(policy)
    with pytest.raises(ValueError, match="unknown arm"):
        loaded.select(X, ["stranger"])


def test_replicas_explore_apart_unless_given_a_seed(make, path):
    make().save(path)
    assert future(fb.load(path)) != future(fb.load(path))
    assert future(fb.load(path, seed=3)) == future(fb.load(path, seed=3)) == future(make(seed=3))


@pytest.mark.parametrize(
    "policy",
    [
        fb.LinUCB({"n": float, "c": ["7", 7, True, "\ud800é"]}, intercept=False, l2=0.1),
        fb.Thompson({7: (2, 3), "7": (4, 5)}, arms=[7, "7", 2**80]),
        fb.Softmax(np.inf),
    ],
)
def test_settings_and_ids_keep_their_types(policy, path):
    policy.save(path)
    loaded, x = fb.load(path), {"n": 2, "c": 7}
    assert (repr(loaded), loaded.arms) == (repr(policy), policy.arms)
    assert loaded.scores(x, [7, "7"]) == policy.scores(x, [7, "7"])


def test_files_of_format_1_still_load(make, name):
    loaded, (saved, later) = fb.load(FIXTURES / f"format1-{name}.fb"), recorded_scores(name)
    assert make()._is_continued_by(loaded)
    assert loaded.arms == trained(make).arms
    np.testing.assert_allclose(scores(loaded), saved, rtol=1e-9)
    loaded.update_batch(*traffic(1, seed=3))
    np.testing.assert_allclose(scores(loaded), later, rtol=1e-5 if name in ONLINE else 1e-9)


def test_a_joiner_with_tickets_of_format_1_still_loads():
    joiner = fb.load(FIXTURES / "format1-Joiner-tickets.fb")
    assert joiner.flush(100).rewards.tolist() == [0, 1]
    np.testing.assert_allclose(scores(joiner.policy), recorded_scores("Joiner"), rtol=1e-9)


def test_a_joiner_of_format_1_still_loads():
    joiner = fb.load(FIXTURES / "format1-Joiner.fb")
    joiner.shown(fb.Decision.from_json((FIXTURES / "format1-overtaken.json").read_text()))
    log = joiner.flush(100)
    assert (joiner.window, joiner.default_reward, joiner.idle) == (10, 0.25, 1000)
    assert (log.rewards.tolist(), log.contexts.tolist()) == ([0.25, 1, 0.5], [X] * 3)


def test_every_truncation_and_every_flipped_byte_is_refused(path):
    fb.Joiner(trained(fb.Thompson), 10).save(path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="truncated"):
            fb.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        cause = "not a saved" if at < 8 else "newer" if at < 12 else "altered|truncated"
        with pytest.raises(ValueError, match=cause):
            fb.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"class": "os.system"}, "newer"),
        ({"trained": [True]}, "altered"),
        ({"arms": [1, 1, 1, 1.5]}, "altered"),
        ({"settings": {"features": 30}}, "altered"),
        ({"settings": {"features": 10**12}}, "altered"),
    ],
)
def test_a_well_formed_file_of_nonsense_is_refused(path, change, cause):
    trained(POLICIES["LinUCB"]).save(path)
    header, arrays = container.read(io.BytesIO(path.read_bytes()), "")
    with path.open("wb") as file:
        container.write(file, {"policy": header["policy"] | change}, arrays)
    with pytest.raises(ValueError, match=cause):
        fb.load(path)


def test_a_subclass_is_refused_rather_than_saved_as_its_parent(path):
    with pytest.raises(TypeError, match="subclass"):
        type("Mine", (fb.Random,), {})().save(path)
    assert not list(path.parent.iterdir())


def models(count):
    made = [fb.LinUCB(40) for _ in range(count)]
    for reward, model in enumerate(made):
        model.update_batch(range(60), np.full(60, reward), np.ones((60, 40)))
    return made


def summary(model):
    return tuple(model.scores(np.ones(40)).items())


def test_a_process_killed_during_save_leaves_the_old_file_or_the_new(path):
    versions, rng, drafts = models(2), np.random.default_rng(0), 0
    versions[0].save(path)
    for _ in range(200):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.write(writer, b"!")
                while True:
                    for model in reversed(versions):
                        model.save(path)
            finally:
                os._exit(1)
        os.read(reader, 1)
        time.sleep(rng.uniform(0, 0.012))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(reader)
        os.close(writer)
        assert summary(fb.load(path)) in map(summary, versions)
        drafts += len(list(path.parent.iterdir())) - 1
    assert 0 < drafts <= 200  # so kills did land inside a save, and drafts don't pile up


def test_a_full_disk_leaves_the_old_file(path):
    old, new = models(2)
    old.save(path)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            new.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert summary(fb.load(path)) == summary(old)
    assert list(path.parent.iterdir()) == [path]


def test_savers_take_turns_and_keep_the_files_permissions(path):
    versions = models(4)
    path.touch(0o600)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda model: model.save(path), versions * 10))
    assert summary(fb.load(path)) in map(summary, versions)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
