"""Real servers on loopback, and waiting for them."""

import select
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import redis


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(condition, patience=90):
    """The condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never came true")
        time.sleep(0.02)
    return value


class RedisServer:
    """Append-only and always synced, so that it keeps whatever it has confirmed."""

    def __init__(self, folder, password=None):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2, password=password)
        self.login = ["--requirepass", password, "--masterauth", password] if password else []

    def start(self, durable=True):
        """If not `durable`, it has only what its last SAVE wrote."""
        keeping = "--appendonly yes --appendfsync always " if durable else ""
        self._run(*f"{keeping}--repl-diskless-sync-delay 0".split(), "--save", "", *self.login)

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def follow(self, primary):
        self.client.replicaof("127.0.0.1", primary.port)
        eventually(lambda: self.client.info("replication")["master_link_status"] == "up")

    def _run(self, *options):
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder]
        self.process = subprocess.Popen(
            ["redis-server", *options, *place], stdout=subprocess.DEVNULL
        )
        eventually(self._answers)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False


class Sentinel(RedisServer):
    def watch(self, service, primary, password):
        """It fails over only when told to, so a busy machine can't make it."""
        config = self.folder / "sentinel.conf"
        config.write_text(
            f"sentinel monitor {service} 127.0.0.1 {primary.port} 1\n"
            f"sentinel auth-pass {service} {password}\n"
            f"sentinel down-after-milliseconds {service} 600000\n"
        )
        self._run(config, "--sentinel", *self.login[:2])


class Address(socketserver.ThreadingTCPServer):
    """Like a DNS name: new connections reach `target`, and old ones stay where they are."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.url = target, f"redis://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.target.port)) as server:
            other = {client: server, server: client}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
