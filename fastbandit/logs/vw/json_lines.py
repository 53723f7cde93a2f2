"""Parses DSJSON and --json, an object a line. What a Log has no use for is skipped undecoded."""

from array import array
from codecs import BOM_UTF8
from datetime import datetime
from functools import lru_cache
from io import BytesIO
from itertools import count
from typing import Any

import msgspec
from msgspec import Raw, field
from msgspec.json import Decoder, decode

from fastbandit.aliases import Arm
from fastbandit.logs.arguments import date_seconds
from fastbandit.logs.vw.actions import REMEMBERED, Actions
from fastbandit.logs.vw.json_labels import find_label
from fastbandit_kernels.vw_events import Events
from fastbandit_kernels.vw_json import JsonFeatures, Skipped


class _Line(msgspec.Struct, gc=False):
    """In --json, the names that don't start with '_' may be features of any type."""

    context: Raw = field(name="c", default=Raw())
    cost: float | None = field(name="_label_cost", default=None)
    probability: float | None = field(name="_label_probability", default=None)
    index: int | None = field(name="_labelIndex", default=None)
    skips_learning: bool | None = field(name="_skipLearn", default=False)
    time: Any = field(name="Timestamp", default=None)
    pdrop: Any = None
    bare_actions: Raw = field(name="_multi", default=Raw())
    ranking: Raw = field(name="a", default=Raw())
    whole_label: Raw = field(name="_label", default=Raw())


_decode_line = Decoder(_Line).decode
_split_object = Decoder(dict[str, Raw]).decode
_split_array = Decoder(list[Raw]).decode


class JsonParser:
    """Adds the events of lines. Bad lines raise ValueError; see `events.line`."""

    def __init__(self, events: Events, actions: Actions, reads_times: bool) -> None:
        self.times, self.weights = array("d"), array("d")
        self.not_to_learn, self.has_times = 0, False
        self._events, self._actions, self._reads_times = events, actions, reads_times
        self._features = JsonFeatures(events.rows, decode)
        self._listed = b""  # the last event's actions, which the next mostly repeats
        self._arms: tuple[Arm, ...] = ()
        self._pool = -1
        self._form: tuple[bool, bool] | None = None  # of this file's events
        self._name = lru_cache(REMEMBERED)(actions.name_json)

    def feed(self, buffer: bytearray, start: int, stop: int) -> None:
        events = self._events
        if not events.line:
            self._form = None
        for text in BytesIO(memoryview(buffer)[start:stop]):
            events.line += 1
            text = text.removeprefix(BOM_UTF8).strip()
            try:
                if text[:1] == b"{":
                    self._read(text)
                elif text:
                    events.others += 1
            except (Skipped, msgspec.ValidationError) as cause:
                events.reject(str(cause))
                events.drop()
            except (msgspec.DecodeError, RecursionError) as error:
                events.reject(f"expected an event as one JSON object on one line: {error}")
                events.drop()

    def _read(self, text: bytes) -> None:
        line, events = _decode_line(text), self._events
        if line.skips_learning:
            self.not_to_learn += 1
            return
        context = b"" if line.bare_actions else bytes(line.context)
        is_dsjson = context[:1] == b"{" and (
            line.index is not None
            or b'"_multi"' in context
            or (bytes(line.ranking)[:1] == b"[" and not line.whole_label)
        )
        reserved = self._features.add(context if is_dsjson else text)
        if "_slots" in reserved:
            raise ValueError("the event has '_slots': conditional bandits and slates are not read")
        listed = reserved.get("_multi")
        cost, probability, index = line.cost, line.probability, line.index
        if cost is None or probability is None or index is None:
            found = find_label({**_split_object(text), **reserved} if is_dsjson else reserved)
            if found is None:
                if listed or is_dsjson:
                    events.drop()
                else:
                    events.others += 1
                    events.discard()
                return
            cost, probability, index = found.cost, found.probability, found.index
        if not probability > 0:
            raise Skipped(f"expected a probability above 0, got {probability}")
        if self._form not in (None, form := (is_dsjson, index is None)):
            raise Skipped("expected 'c' and '_multi' where the file's first event has them")
        weight = _weight(line.pdrop) if is_dsjson and line.pdrop else 1.0

        if index is not None:
            if listed != self._listed:
                self._read_actions(listed)
            if not 0 <= index < len(self._arms):
                raise Skipped(f"'_labelIndex' is {index}, but actions number {len(self._arms)}")
            events.add(self._arms[index], self._pool, cost, probability)
        else:
            assert found is not None
            if self._actions.naming != "position":
                raise ValueError(f"arm={self._actions.naming!r} needs actions, as '_multi'")
            events.add(found.action, events.code_of_pool(found.offered), cost, probability)
        self._form = form
        self.weights.append(weight)
        if is_dsjson and self._reads_times and line.time is not None:
            self.has_times = True
            try:
                self.times.append(date_seconds(datetime.fromisoformat(line.time)))
            except (TypeError, ValueError):
                return  # the reader counts the events without a time

    def _read_actions(self, listed: bytes | None) -> None:
        if listed is None:
            raise Skipped("expected the actions, as '_multi'")
        actions = _split_array(listed)
        if self._actions.is_settled:
            arms: tuple[Arm, ...] = tuple(range(1, len(actions) + 1))
        else:
            arms = tuple(map(self._name, count(), map(bytes, actions)))
        self._pool = self._events.code_of_pool(arms)
        self._listed, self._arms = listed, self._events.pools[self._pool]


def _weight(pdrop: Any) -> float:
    if not (isinstance(pdrop, int | float) and 0 <= pdrop < 1):
        raise Skipped(f"expected a 'pdrop' from 0 and below 1, got {pdrop!r:.40}")
    return 1 / (1 - pdrop)
