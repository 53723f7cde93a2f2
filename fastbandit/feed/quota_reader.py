"""A service's side of quota tuning: who gets which quotas, and what came of them."""

import json
import logging
import os
import re
import threading
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from fastbandit.aliases import Arm
from fastbandit.feed.quotas import channel_names, checked_quotas
from fastbandit.serving import wire
from fastbandit.serving.connection import cause, connect
from fastbandit.settings import number, whole_number
from fastbandit_kernels.codes import plain_arm
from fastbandit_kernels.entry import seed_key

FORMAT = 1
COUNTS_LAST_SECONDS = 7 * 86_400
TOKEN = re.compile(r"[0-9a-f]{16}:(treatment|control)")
UNREADABLE = ValueError, TypeError, KeyError, RecursionError
logger = logging.getLogger("fastbandit.feed")


class Assignment(NamedTuple):
    quotas: dict[str, int]
    token: str  # to count its views and clicks under; empty before anything is published


class QuotaReader:
    """A fixed `share` of users get the published quotas, and the rest those of `control`.

    A thread talks to Redis `every` so many seconds; no call waits for it.
    """

    def __init__(
        self,
        url: str,
        control: Mapping[str, int],
        *,
        share: float = 0.5,
        every: float = 1.0,
        name: str = "fastbandit",
    ) -> None:
        self._control = checked_quotas(control, channel_names(control))
        whole_number("the sum of the quotas", sum(self._control.values()), 1)
        self._share, self._every = (
            number("share", share, 0.001, 0.999),
            number("every", every, 0.01, 3600),
        )
        self._keys, (self._client, self._errors) = wire.Keys(name), connect(url)
        self._published: tuple[str, dict[str, int]] = "", self._control
        self._problems: dict[str, type] = {}
        self._start()

    @property
    def allocation(self) -> dict[str, int]:
        """The last good one that was published, or else the control's."""
        return dict(self._published[1])

    def assign(self, user: Arm) -> Assignment:
        """Groups are drawn anew for each allocation, so no user's habits stay on one side."""
        if self._process != os.getpid():
            self._start()
        version, quotas = self._published
        mixed = zlib.crc32(json.dumps(plain_arm(user)).encode()) ^ int(version or "0", 16)
        is_treated = seed_key(mixed) < self._share * 2**64
        token = version and f"{version}:{'treatment' if is_treated else 'control'}"
        return Assignment(dict(quotas if is_treated else self._control), token)

    def count(self, token: str, *, views: int = 0, clicks: int = 0) -> None:
        """A click may come later than its view, and to another process."""
        if not isinstance(token, str) or (token and not TOKEN.fullmatch(token)):
            raise ValueError(f"expected an Assignment's token, got {token!r:.60}")
        amounts = whole_number("views", views, 0, 10**9), whole_number("clicks", clicks, 0, 10**9)
        if self._process != os.getpid():
            self._start()
        if self._closing.is_set():
            raise RuntimeError("this QuotaReader is closed")
        with self._lock:
            for kind, amount in zip(("views", "clicks"), amounts, strict=True):
                if token and amount:
                    self._unsent[f"{token}:{kind}"] += amount

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        """Again after a fork, which leaves no thread, and counts that are the parent's to send."""
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._unsent: Counter[str] = Counter()
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._run, name="fastbandit-quotas", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        self._exchange()
        while not self._closing.wait(self._every):
            self._exchange()
        self._exchange()

    def _exchange(self) -> None:
        """Apart, since a Redis that is full refuses the counts but still gives the quotas."""
        for job, failure in (
            (self._send_counts, "could not send counts"),
            (self._fetch_quotas, "keeping the last good quotas"),
        ):
            try:
                job()
                self._problems.pop(failure, None)
            except (self._errors.RedisError, *UNREADABLE) as error:
                if self._problems.get(failure) is not type(error):
                    logger.warning("%s: %s", failure, cause(error))
                self._problems[failure] = type(error)

    def _send_counts(self) -> None:
        with self._lock:
            counts, self._unsent = self._unsent, Counter()
        is_sent = False
        try:
            # Also finds a Redis that is away, full or demoted before any count is at stake.
            self._client.set(self._keys.quota_offer, json.dumps(self._control))
            with self._client.pipeline() as commands:
                for label, amount in counts.items():
                    version, _, field = label.partition(":")
                    commands.hincrby(self._keys.quota_counts + version, field, amount)
                    commands.expire(self._keys.quota_counts + version, COUNTS_LAST_SECONDS)
                # Those that may have arrived are not sent again: a loss thins both groups alike.
                is_sent = True
                commands.execute()
        finally:
            if not is_sent:
                with self._lock:
                    self._unsent += counts

    def _fetch_quotas(self) -> None:
        if (text := self._client.get(self._keys.quotas)) is not None:
            self._published = self._parse(json.loads(text))

    def _parse(self, stated: Any) -> tuple[str, dict[str, int]]:
        quotas, budget = (
            checked_quotas(stated["quotas"], self._control),
            sum(self._control.values()),
        )
        if stated["format"] != FORMAT or not TOKEN.fullmatch(f"{stated['version']}:control"):
            raise ValueError("they are from a newer fastbandit")
        if sum(quotas.values()) != budget or len(quotas) != len(stated["quotas"]):
            raise ValueError(f"{stated['quotas']!r:.200} is for other channels or another budget")
        return str(stated["version"]), quotas
