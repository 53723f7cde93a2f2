"""Reads Yahoo's R6A and R6B click logs, whole or a stretch at a time."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fastbandit.aliases import Arm, Floats
from fastbandit.logs.files import distinct_files
from fastbandit.logs.lines import Lines, located
from fastbandit.logs.log import Log
from fastbandit.logs.offers import Offers
from fastbandit.progress import progress_bar
from fastbandit_kernels.r6 import SLACK, Parser

STRETCH_EVENTS = 1 << 16
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def r6_kind(path: Path, start: bytes) -> str | None:
    """'R6A' or 'R6B', going by the first line, or None for any other file."""
    match = re.match(rb"\s*[^\s,;|]+[ \t]+[^\s|]+[ \t]+[^\s|]+[ \t]*\|user\b([^|\n]*)", start)
    if match and re.search(rb"\r\d", start):
        raise ValueError(f"{path} ends its lines with a bare carriage return: save it with LF")
    return None if match is None else "R6A" if b":" in match[1] else "R6B"


class R6Reader:
    """One pass over R6 files of one kind."""

    def __init__(self, paths: list[Path], kind: str) -> None:
        self.paths = paths
        self.features = 5 if kind == "R6A" else 135
        self._arm_width = 5 if kind == "R6A" else 0
        self._lines = Lines(paths, SLACK)
        self._kind = kind
        self._codes: dict[str, int] = {}
        self._described: dict[int, Floats | None] = {}
        self._ids: tuple[Arm, ...] = ()

    @property
    def share_read(self) -> float:
        return self._lines.share_read

    def read(self) -> Log:
        """Every event, in file order."""
        self.paths, notes = distinct_files(self.paths)
        self._lines = Lines(self.paths, SLACK)
        parser = Parser(self._kind == "R6B", False, self._code_of_id, self._code_of_article)
        parser.reserve(1 << 14)  # enough to guess the rest by
        with progress_bar("Reading") as report:
            for _ in self._parse(parser):
                report(self.share_read)
                if parser.size == parser.capacity:  # be generous, since unwritten room is free
                    guess = int(1.3 * parser.size / self.share_read)
                    parser.reserve(max(min(guess, 1 << 25), 2 * parser.size))
        log = self._take(parser)
        log.notes += notes
        return log

    def stretches(self) -> Iterator[Log]:
        """The events in time order, in memory that does not grow with the files."""
        parser = Parser(self._kind == "R6B", True, self._code_of_id, self._code_of_article)
        parser.reserve(STRETCH_EVENTS)
        for _ in self._parse(parser):
            if parser.size == parser.capacity:
                yield self._take(parser)
                parser.reserve(STRETCH_EVENTS)
        yield self._take(parser)

    def _parse(self, parser: Parser) -> Iterator[None]:
        """Feeds the parser every line, pausing before each piece for the caller to make room."""
        for path in self.paths:
            for buffer, start, stop in self._lines.of(path, parser, self._is_cut):
                while start < stop:
                    yield
                    try:
                        start = parser.feed(buffer, start, stop)
                    except ValueError as error:
                        raise located(error, path, parser.line) from None

    def _is_cut(self, line: bytearray) -> bool:
        """The last line may lack its end, but not part of an article."""
        return self._kind == "R6A" and 0 < len(line.rpartition(b"|")[2].split()) < 6

    def _code_of_id(self, token: bytes) -> int:
        return self._codes.setdefault(token.decode(), len(self._codes))

    def _code_of_article(self, block: bytes) -> int:
        if not block.strip():
            raise ValueError("expected an article after '|', got nothing")
        name, *pairs = block.split()
        code = self._code_of_id(name)
        if self._kind == "R6B":
            if pairs:
                raise ValueError(f"expected '|' after article {name.decode()!r:.40}")
        elif self._described.get(code) is None:
            self._described[code] = _article_features(pairs)
        return code

    def _take(self, parser: Parser) -> Log:
        times, rewards, pool, place, contexts, pools = parser.take()
        if len(self._ids) < len(self._codes):
            self._ids = self._typed_ids()
        offsets = np.cumsum([0, *map(len, pools)], dtype=np.int64) // 4
        members = np.frombuffer(b"".join(pools), np.int32)
        offers = Offers(self._ids, offsets, members, pool, place)
        log = Log._from_uniform(offers, rewards, contexts, times)
        log.arm_features = {self._ids[c]: f for c, f in self._described.items() if f is not None}
        if bare := len(self._described) - len(log.arm_features):
            log.notes = (
                f"Articles without a usable feature block: {bare:,}. They stay on as candidates.",
            )
        return log

    def _typed_ids(self) -> tuple[Arm, ...]:
        text = next((name for name in self._codes if not PLAIN_INTEGER.fullmatch(name)), None)
        if text is None:
            return tuple(map(int, self._codes))
        if self._ids and isinstance(self._ids[0], int):
            raise ValueError(
                f"article {text!r:.40} is not an integer, unlike those streamed before it: "
                "load the log with read_log, which then reads every id as text"
            )
        return tuple(self._codes)


def _article_features(pairs: list[bytes]) -> Floats | None:
    """Features 2 to 6, or None for a block of any other shape."""
    values = {}
    for pair in pairs:
        index, _, value = pair.partition(b":")
        try:
            values[int(index)] = float(value)
        except ValueError:
            raise ValueError(f"expected index:value, got {pair.decode()!r:.40}") from None
    values.pop(1, None)
    if sorted(values) != [2, 3, 4, 5, 6]:
        return None
    features = np.array([values[index] for index in range(2, 7)])
    return features if np.isfinite(features).all() else None
