"""Runs a QuotaTuner against Redis, outside the service."""

import json
import os
import threading
from typing import Any

from fastbandit import saving
from fastbandit.feed.quota_reader import FORMAT, logger
from fastbandit.feed.quotas import QuotaTuner
from fastbandit.serving import wire
from fastbandit.serving.connection import cause, connect, is_demoted, refusal
from fastbandit.settings import number

# Periods before an allocation's counts are read: its own, and one for late clicks.
LAG = 2
RETRY_SECONDS = 1


class QuotaService:
    """Each step learns from an earlier allocation's counts, and publishes the next.

    Its whole state is in Redis and changes in one transaction, so it may be killed at any moment.
    Without a `tuner`, it takes the one in Redis, or else builds one with `options` for the
    channels and budget of a QuotaReader.
    """

    def __init__(
        self, url: str, tuner: QuotaTuner | None = None, *, name: str = "fastbandit", **options: Any
    ) -> None:
        if not isinstance(tuner, QuotaTuner | None):
            raise TypeError(f"expected a QuotaTuner, got {tuner!r:.60}")
        self._keys, (self._client, self._errors) = wire.Keys(name), connect(url)
        self.tuner, self._options, self._stopping = tuner, options, threading.Event()
        self._given = tuner

    def step(self) -> dict[str, int] | None:
        """Returns what it published, or None while it knows no channels."""
        with self._client.pipeline() as commands:
            commands.watch(self._keys.quota_state)
            state = commands.hgetall(self._keys.quota_state)
            if (tuner := self._tuner_from(state.get(b"tuner"), commands)) is None:
                return None
            pending, spent = json.loads(state.get(b"pending", b"[]")), []
            while len(pending) >= LAG:
                version, quotas = pending.pop(0)
                spent.append(self._keys.quota_counts + version)
                counts = commands.hgetall(spent[-1])
                tuner.observe(
                    _group(counts, "treatment"), _group(counts, "control"), allocation=quotas
                )
            version, quotas = os.urandom(8).hex(), tuner.propose()
            published = {"format": FORMAT, "version": version, "quotas": quotas}
            kept = {
                "tuner": saving.to_bytes(tuner),
                "pending": json.dumps([*pending, (version, quotas)]),
            }
            commands.multi()
            commands.set(self._keys.quotas, json.dumps(published))
            commands.hset(self._keys.quota_state, mapping=kept)
            for key in spent:
                commands.delete(key)
            commands.execute()
        self.tuner = tuner
        return quotas

    def run(self, every: float = 60) -> None:
        """Steps `every` so many seconds until `stop`, and waits while Redis is away or full.

        Raises ValueError if Redis refuses the login or a command for good.

        >>> service = QuotaService("redis://localhost")
        >>> threading.Thread(target=service.run, args=[60]).start()  # doctest: +SKIP
        """
        every = number("every", every, 0.01, 86_400)
        while not self._stopping.is_set():
            pause = every
            try:
                quotas = self.step()
                logger.info("%s", "waiting for a QuotaReader" if quotas is None else quotas)
            except self._errors.RedisError as error:
                if refused := refusal(error):
                    raise refused from None
                logger.warning("published nothing: %s", cause(error))
                if is_demoted(error):
                    pause = min(every, RETRY_SECONDS)
            self._stopping.wait(pause)

    def stop(self) -> None:
        self._stopping.set()

    def _tuner_from(self, saved: bytes | None, commands: Any) -> QuotaTuner | None:
        """Always a copy, so that a failed transaction teaches nothing twice."""
        offer = None if self._given else commands.get(self._keys.quota_offer)
        control = json.loads(offer) if offer else None
        if saved is None and control and not (self.tuner and _fits(self.tuner, control)):
            return QuotaTuner(control, sum(control.values()), **self._options)
        if saved is None and self.tuner is None:
            return None
        tuner = saving.from_bytes(saved or saving.to_bytes(self.tuner))
        if not isinstance(tuner, QuotaTuner):
            raise ValueError(f"{self._keys.quota_state} holds no QuotaTuner")
        if control and not _fits(tuner, control):
            logger.warning(
                "a reader has %s: to tune it, delete %s", control, self._keys.quota_state
            )
        wanted = self._given or (
            self._options and QuotaTuner(tuner.channels, tuner.budget, **self._options)
        )
        if wanted and _settings(wanted) != _settings(tuner):
            raise ValueError(
                f"Redis holds a tuner with other settings, for {list(tuner.channels)} and "
                f"{tuner.budget} items: use another name, or delete {self._keys.quota_state}"
            )
        return tuner


def _fits(tuner: QuotaTuner, control: dict[str, int]) -> bool:
    return set(tuner.channels) == set(control) and tuner.budget == sum(control.values())


def _settings(tuner: QuotaTuner) -> dict[str, Any]:
    return {**tuner._pack()[0]["settings"], "channels": set(tuner.channels)}


def _group(counts: dict[bytes, bytes], group: str) -> tuple[int, int]:
    clicks, views = (int(counts.get(f"{group}:{kind}".encode(), 0)) for kind in ("clicks", "views"))
    return min(clicks, views), views  # a click may arrive although its view was lost
