"""Where users' counts live. Both stores hand a profile to the same compiled `Rules`."""

import json
import math
import threading
from collections.abc import Callable
from itertools import pairwise
from time import monotonic
from typing import Any, TypeAlias

import numpy as np

from fastbandit.aliases import Arm, Floats
from fastbandit.serving import wire
from fastbandit.serving.connection import connect, is_demoted
from fastbandit_kernels.codes import as_arms
from fastbandit_kernels.interests import (
    MAX_TAGS,
    Rules,
    checked_profile,
    drop_unused_tags,
    last_active,
    profile_of,
)

Rows: TypeAlias = list[tuple[Arm, int, int]]  # tag, views, clicks
NOBODY = profile_of([], 0)
PROBE_SECONDS = 1  # between checks that a process which only reads is still on the primary


class LocalStore:
    def __init__(self, rules: Rules, idle: float) -> None:
        self.rules, self.idle, self.lock = rules, idle, threading.Lock()
        self.profiles: dict[Arm, bytes] = {}
        self.tags: list[Arm] = []
        self.codes: dict[Arm, int] = {}
        self.swept = self.added = 0.0  # the times of the last sweep, and of the last counts

    def read(self, user: Arm, now: float) -> tuple[bytes, list[Arm]]:
        with self.lock:
            return self._live(user, now) or NOBODY, self.tags

    def add(self, user: Arm, rows: Rows, now: float) -> None:
        with self.lock:
            if abs(now - self.swept) > self.idle / 8:
                self._sweep(now)
            self.added = now
            if len(self.tags) + len(rows) > MAX_TAGS:
                raise ValueError(f"a selector may hold {MAX_TAGS:,} distinct tags: lower idle")
            profile = self._live(user, now)
            for tag, views, clicks in rows:
                if (code := self.codes.setdefault(tag, len(self.tags))) == len(self.tags):
                    self.tags.append(tag)
                self.profiles[user] = profile = self.rules.added(profile, code, views, clicks, now)

    def forget(self, user: Arm) -> None:
        with self.lock:
            self.profiles.pop(user, None)

    def _live(self, user: Arm, now: float) -> bytes | None:
        profile = self.profiles.get(user)
        return profile if profile and now - last_active(profile) <= self.idle else None

    def _sweep(self, now: float) -> None:
        # By two readings, so that one from a clock far ahead can't forget everybody.
        oldest, self.swept = min(now, self.added) - self.idle, now
        for user in [
            user for user, profile in self.profiles.items() if last_active(profile) < oldest
        ]:
            del self.profiles[user]
        self._tidy_tags()

    def _tidy_tags(self) -> None:
        tags = drop_unused_tags(self.profiles, self.tags)
        if len(tags) != len(self.codes):
            self.tags, self.codes = tags, {tag: code for code, tag in enumerate(tags)}

    def pack(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        with self.lock:
            users, profiles, tags = list(self.profiles), list(self.profiles.values()), self.tags[:]
        sizes = np.fromiter(map(len, profiles), float, len(profiles))
        joined = b"".join([*profiles, bytes(-int(sizes.sum()) % 8)])
        return {"users": users, "tags": tags}, {
            "sizes": sizes[None],
            "profiles": np.frombuffer(joined)[None],
        }

    def unpack(self, fields: dict[str, Any], arrays: dict[str, Floats]) -> None:
        sizes, memory = arrays["sizes"][0], arrays["profiles"].reshape(-1).view(np.uint8).data
        if not ((sizes >= 8) & (sizes % 12 == 8)).all() or sizes.sum() > len(memory):
            raise ValueError("the profiles' sizes don't fit")
        parts = (bytes(memory[a:b]) for a, b in pairwise([0, *sizes.cumsum().astype(int).tolist()]))
        users = as_arms(fields["users"], "users")
        self.profiles = dict(zip(users, map(checked_profile, parts), strict=True))
        self.tags = list(as_arms(fields["tags"], "tags"))
        self.added = max(map(last_active, self.profiles.values()), default=0.0)
        self._tidy_tags()


# The rule of `Rules.added`, in Redis so that it is atomic. A field is "views clicks streak time".
_ADD = """
local now, half_life, day_start = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local function aged(text)
  local views, clicks, streak, time = string.match(text, '(%S+) (%S+) (%S+) (%S+)')
  local kept = half_life and 2 ^ (math.min(time - now, 0) / half_life) or 1
  if day_start then
    local today = math.floor((now - day_start) / 86400)
    kept = today <= math.floor((time - day_start) / 86400) and 1 or 0
  end
  streak = math.min(streak, math.floor((views - clicks) * kept + 0.5))
  return views * kept, clicks * kept, streak, math.max(time, now)
end
for i = 6, #ARGV, 3 do
  local old = redis.call('HGET', KEYS[1], ARGV[i])
  if not old and redis.call('HLEN', KEYS[1]) >= tonumber(ARGV[5]) then
    local all, stalest, oldest = redis.call('HGETALL', KEYS[1]), nil, math.huge
    for j = 1, #all, 2 do
      local time = tonumber(string.match(all[j + 1], '%S+$'))
      if time < oldest then stalest, oldest = all[j], time end
    end
    redis.call('HDEL', KEYS[1], stalest)
  end
  local views, clicks, streak, time = aged(old or '0 0 0 0')
  streak = ARGV[i + 2] == '0' and math.min(streak + ARGV[i + 1], 255) or 0
  redis.call('HSET', KEYS[1], ARGV[i],
    string.format('%.9g %.9g %d %.17g', views + ARGV[i + 1], clicks + ARGV[i + 2], streak, time))
end
redis.call('PEXPIRE', KEYS[1], ARGV[4])
"""


class RedisStore:
    """A hash for each user, and one round trip a call."""

    def __init__(self, rules: Rules, url: str, name: str, settings: dict[str, Any]) -> None:
        self.rules, self.prefix = rules, wire.Keys(name).interests
        self.client, self.errors = connect(url)
        self.probed = -math.inf
        self.script = self.client.register_script(_ADD)
        ageing = (
            "" if settings[name] is None else settings[name] for name in ("half_life", "day_start")
        )
        self.settings = *ageing, round(1000 * settings["idle"]), settings["max_tags"]

    def read(self, user: Arm, now: float) -> tuple[bytes, list[Arm]]:
        found, rows = self._on_primary(self._fetch, self._key(user)), []
        names = sorted(found)  # Redis keeps no order, and a seed should repeat
        for code, name in enumerate(names):
            views, clicks, streak, time = map(float, found[name].split())
            kept = self.rules.kept(time, now)
            rows.append((code, kept * views, kept * clicks, int(streak)))
        return profile_of(rows, now), json.loads(b"[%s]" % b",".join(names))

    def add(self, user: Arm, rows: Rows, now: float) -> None:
        counts = [part for tag, views, clicks in rows for part in (json.dumps(tag), views, clicks)]
        self._on_primary(self.script, [self._key(user)], [now, *self.settings, *counts])

    def forget(self, user: Arm) -> None:
        self._on_primary(self.client.delete, self._key(user))

    def _on_primary(self, command: Callable[..., Any], *arguments: object) -> Any:
        try:
            return command(*arguments)
        except self.errors.ResponseError as error:
            if not is_demoted(error):
                raise
        return command(*arguments)  # on a new connection

    def _fetch(self, key: str) -> Any:
        """A demoted server answers reads with stale counts: only a write finds it out."""
        if monotonic() - self.probed < PROBE_SECONDS:
            return self.client.hgetall(key)
        self.probed = monotonic()
        with self.client.pipeline(transaction=False) as commands:
            commands.delete(self.prefix).hgetall(key)  # no user has the bare prefix
            probe, found = commands.execute(raise_on_error=False)
        if isinstance(found, Exception) or (isinstance(probe, Exception) and is_demoted(probe)):
            return self.client.hgetall(key)
        return found

    def _key(self, user: Arm) -> str:
        return self.prefix + json.dumps(user)
