"""The learner's hold on the stream, and its place in it, whatever Redis forgets."""

import hashlib
import logging
import socket
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastbandit.atomic import replacing
from fastbandit.serving.connection import set_when_full
from fastbandit.serving.wire import Keys

logger = logging.getLogger("fastbandit.serving")
LEASE_SECONDS = 60
Entry = tuple[bytes, dict[bytes, bytes]]


class Stream:
    """An id marks a place only while the entry that was read there is still there.

    A Redis that came back empty or from a backup, or a replica that lagged, may have put other
    entries at and below that id. Then reading starts over, and the ledger passes over repeats.
    """

    def __init__(self, client: Any, errors: Any, keys: Keys, folder: Path) -> None:
        self._redis, self._errors, self._keys = client, errors, keys
        # The stream belongs to one folder for good, and is leased to one copy of that folder.
        path = folder / "owner"
        if not path.exists():
            with replacing(path) as draft:
                draft.write_text(uuid.uuid4().hex)
        self._owner, status = path.read_bytes(), path.stat()
        self._lease = f"{socket.gethostname()} {status.st_dev} {status.st_ino}".encode()
        self.place: Sequence[str] | None = None  # the last entry read: its id and its digest

    def read(self, count: int, wait: float) -> list[Entry]:
        """The next entries, waiting up to `wait` seconds for one."""
        key, offset = self._keys.events, self.place[0] if self.place else "0-0"
        with self._redis.pipeline(transaction=False) as commands:  # so both reach one server
            commands.xread({key: offset}, count, int(wait * 1000)).xrange(key, offset, offset)
            replies, marked = commands.execute()
        if self.place and not self._is_place(marked):
            logger.warning("the stream lacks the entry last read, so it is read from its start")
            self.place = None
            return self.read(count, wait)
        entries: list[Entry] = replies[0][1] if replies else []
        if entries:
            self.place = entries[-1][0].decode(), _digest(entries[-1])
        return entries

    def trim(self) -> None:
        """Deletes what has been read, but for the entry that marks the place."""
        if not self.place:
            return
        key, offset = self._keys.events, self.place[0]
        # One connection, which a restart or a failover between the two commands would break.
        with self._redis.client() as server:
            if self._is_place(server.xrange(key, offset, offset)):
                try:
                    server.xtrim(key, minid=offset, approximate=False)
                except self._errors.ResponseError as error:
                    if "syntax error" not in str(error):
                        raise
                    raise ValueError(
                        "the learner needs Redis 6.2 or later, for XTRIM MINID"
                    ) from None

    def hold(self) -> bool:
        """Renews our lease, or refuses to go on. False if Redis is too full to take events."""
        keys, has_room = self._keys, True
        try:
            self._redis.set(keys.owner, self._owner, nx=True)
        except self._errors.OutOfMemoryError:
            has_room = False
        if self._claim(keys.owner, self._owner, None) != self._owner:
            raise ValueError(
                f"another learner, with another folder, has the stream {keys.events}. If that "
                f"folder is lost for good, delete the keys {keys.owner} and {keys.lease}"
            )
        if self._claim(keys.lease, self._lease, LEASE_SECONDS) != self._lease:
            if self._redis.ttl(keys.lease) > LEASE_SECONDS:  # Redis's clock has gone back
                self._redis.expire(keys.lease, LEASE_SECONDS)
            raise ValueError(
                f"another learner has the stream {keys.events}, from a copy of this folder. "
                f"If it has stopped, its hold ends within {LEASE_SECONDS} seconds"
            )
        self._redis.expire(keys.lease, LEASE_SECONDS)
        return has_room

    def release(self) -> None:
        with suppress(self._errors.RedisError):
            self.hold()
            self._redis.delete(self._keys.lease)

    def _claim(self, key: str, value: bytes, seconds: int | None) -> bytes:
        """Who holds the key. If Redis can't record that, we go on: only trimming can free it."""
        if (holder := self._redis.get(key)) is None:
            try:
                self._redis.set(key, value, nx=True, ex=seconds)
            except self._errors.OutOfMemoryError:
                set_when_full(self._redis, key, value, seconds)
            holder = self._redis.get(key)
        return holder or value

    def _is_place(self, entries: list[Entry]) -> bool:
        return bool(self.place and entries and _digest(entries[0]) == self.place[1])


def _digest(entry: Entry) -> str:
    return hashlib.blake2b(b"".join(entry[1].values()), digest_size=8).hexdigest()
