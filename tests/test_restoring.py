"""A service that goes back to an older checkpoint, or loses it, logs no decision twice."""

import shutil

import pytest
from servers import eventually
from test_serving import EVENTS, learning, logs

import fastbandit as fb
from fastbandit.serving.folder import Folder

DECISIONS = [fb.Random().decide(None, ["a", "b"], k=2, now=now) for now in range(100, 130)]


def run(path, shown=(), flushes=(), rereads=False):
    """One run of a service whose window is 10 seconds."""
    folder = Folder(path, rereads=rereads)
    joiner, _ = folder.restore() or (fb.Joiner(fb.Random(), 10), None)
    for decision in shown:
        joiner._admit(decision, ())
    for now in flushes:
        folder.commit(joiner, {}, joiner.flush(now))
    folder.commit(joiner, {}, None)
    folder.close()


def rows(root):
    """File by file, since a reader of them all would pass over repeats."""
    paths = list(root.glob("**/[0-9]*.parquet"))
    assert len({path.name for path in paths}) == len(paths)
    return sorted(key for path in paths for key in fb.read_log(path).decision_ids)


def once(decisions):
    return sorted(2 * [decision.id for decision in decisions])


def tidy(state, how):
    logs = sorted(state.glob("log/*.parquet"))
    if how == "move the folder":
        (state / "log").rename(state.parent / "archive")
    elif how == "no record":  # as version 0.3.1 left it
        (state / "logged.json").unlink()
    for path in {"move all": logs, "move the oldest": logs[:2]}.get(how, ()):
        path.rename(state.parent / path.name)


tidyings = pytest.mark.parametrize(
    "how", ["keep", "move all", "move the oldest", "move the folder", "no record"]
)


@tidyings
@pytest.mark.parametrize("restarts", [False, True])
def test_open_decisions_are_logged_once(tmp_path, how, restarts):
    state = tmp_path / "state [1]"
    run(state, DECISIONS[:20], [112])
    shutil.copy(state / "checkpoint.fb", tmp_path / "backup")
    run(state, flushes=[115, 120])
    tidy(state, how)
    for _ in range(2):
        shutil.copy(tmp_path / "backup", state / "checkpoint.fb")
        if restarts:
            run(state, flushes=[114])
        run(state, flushes=[125])
    run(state, DECISIONS[20:], [200])
    assert rows(tmp_path) == once(DECISIONS)


@tidyings
@pytest.mark.parametrize("is_lost", [False, True])
def test_decisions_that_a_learner_reads_again_are_logged_once(tmp_path, how, is_lost):
    state = tmp_path / "state"
    run(state, DECISIONS[:5], [112], rereads=True)
    shutil.copy(state / "checkpoint.fb", tmp_path / "backup")
    run(state, DECISIONS[5:20], [118, 125], rereads=True)
    tidy(state, how)
    shutil.copy(tmp_path / "backup", state / "checkpoint.fb")
    if is_lost:
        (state / "checkpoint.fb").unlink()
    run(state, rereads=True)
    run(state, DECISIONS[5:], [119, 200], rereads=True)
    assert rows(tmp_path) == once(DECISIONS)


def test_going_forward_again_loses_nothing(tmp_path):
    state = tmp_path / "state"
    run(state, DECISIONS[:5])
    shutil.copy(state / "checkpoint.fb", tmp_path / "older")
    run(state, DECISIONS[5:10])
    shutil.copy(state / "checkpoint.fb", tmp_path / "newer")
    shutil.copy(tmp_path / "older", state / "checkpoint.fb")
    run(state, DECISIONS[10:], [200])
    shutil.copy(tmp_path / "newer", state / "checkpoint.fb")
    run(state, flushes=[200])
    assert rows(tmp_path) == once(DECISIONS)


@pytest.mark.parametrize("rereads", [False, True])
def test_logs_from_a_fast_clock_keep_no_new_decision_out(tmp_path, rereads):
    state, ahead = tmp_path / "state", fb.Random().decide(None, ["a", "b"], k=2, now=6e10)
    run(state, [ahead], [6e10 + 10], rereads)
    tidy(state, "move all")
    (state / "checkpoint.fb").unlink()
    run(state, rereads=rereads)
    fresh = fb.Random().decide(None, ["a", "b"], k=2)
    run(state, [fresh], [fresh.time + 10], rereads)
    assert rows(tmp_path) == once([ahead, fresh])


def test_a_local_restored_from_a_backup(tmp_path):
    with fb.serving.Local(tmp_path, fb.Random()) as bandit:
        made = [bandit.decide(None, ["a", "b"], k=2) for _ in range(20)]
    backup = (tmp_path / "checkpoint.fb").read_bytes()
    for _ in range(2):
        (tmp_path / "checkpoint.fb").write_bytes(backup)
        with fb.serving.Local(tmp_path, fb.Random(), window=0.001) as bandit:
            bandit._joiner._shift(-1, made[-1].time)
    assert rows(tmp_path) == once(made)


@pytest.mark.parametrize("how", ["keep", "move all"])
def test_a_learner_restored_with_its_stream(redis_server, tmp_path, how):
    state, client = tmp_path / "state", redis_server.client

    def serve():
        with fb.serving.Worker(redis_server.url, fb.Random()) as worker:
            return [worker.decide(None, ["a", "b"], k=2) for _ in range(20)]

    def is_logged(decision):
        return any(decision.id in fb.read_log(path).decision_ids for path in logs(state))

    made = serve()
    with learning(redis_server, state, fb.Random()):
        pass
    backup = (state / "checkpoint.fb").read_bytes()
    made += serve()
    stream = client.dump(EVENTS)
    with learning(redis_server, state, window=0.01):
        eventually(lambda: is_logged(made[-1]))
    tidy(state, how)
    (state / "checkpoint.fb").write_bytes(backup)
    client.restore(EVENTS, 0, stream, replace=True)
    made += serve()
    with learning(redis_server, state, window=0.01) as counts:
        eventually(lambda: is_logged(made[-1]))
    assert counts["shown"] == 60
    assert rows(tmp_path) == once(made)
