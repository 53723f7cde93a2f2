"""The example service, over HTTP."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from servers import eventually, free_port

EXAMPLES = Path(__file__).parent.parent / "examples"
VISIT = {"age": 30, "device": "ios", "items": ["a", "b", "c"]}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def running(*arguments, **environment):
    with subprocess.Popen(
        [sys.executable, "-m", *arguments], env=os.environ | environment
    ) as child:
        try:
            yield
        finally:
            child.terminate()


@contextmanager
def service(*options, **environment):
    port = free_port()

    def post(path, body):
        headers = {"Content-Type": "application/json"}
        url, data = f"http://127.0.0.1:{port}{path}", json.dumps(body).encode()
        with DIRECT.open(urllib.request.Request(url, data, headers), timeout=30) as reply:
            return json.loads(reply.read() or "null")

    def is_up():
        try:
            return post("/feed", VISIT)
        except urllib.error.URLError:
            return False

    address = "--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"
    with running(
        "uvicorn", "--app-dir", EXAMPLES, "service:app", *address, *options, **environment
    ):
        eventually(is_up)
        yield post


def teach(post):
    for _ in range(40):
        post("/click", {"decision": post("/feed", VISIT | {"k": 3})["decision"], "item": "c"})


def prefers_c(post):
    return [post("/feed", VISIT)["items"] for _ in range(20)].count(["c"]) >= 15


def test_one_process_learns_and_remembers(tmp_path):
    with service(FASTBANDIT_FOLDER=str(tmp_path)) as post:
        teach(post)
        with pytest.raises(urllib.error.HTTPError, match="422") as refusal:
            post("/feed", VISIT | {"items": []})
        refusal.value.close()
    with service(FASTBANDIT_FOLDER=str(tmp_path)) as post:
        assert prefers_c(post)


def test_two_processes_learn_through_redis(redis_server, tmp_path):
    with (
        running("fastbandit", "learn", "--redis", redis_server.url, "--folder", tmp_path),
        service("--workers", "2", FASTBANDIT_REDIS=redis_server.url) as post,
    ):
        teach(post)
        assert eventually(lambda: prefers_c(post))
