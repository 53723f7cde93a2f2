"""Reads Yahoo's R6A and R6B click logs, whole or a stretch at a time."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fastbandit.aliases import Arm, Floats
from fastbandit.logs.files import LINE_LIMIT, MAX_LINE_BYTES, open_log
from fastbandit.logs.log import Log
from fastbandit.logs.offers import Offers
from fastbandit.progress import progress_bar
from fastbandit_kernels.r6 import SLACK, Parser

BUFFER_BYTES = 1 << 20  # few reads, yet still in the cache when it is parsed
STRETCH_EVENTS = 1 << 16
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


def r6_kind(path: Path) -> str | None:
    """'R6A' or 'R6B', going by the first line, or None for any other file."""
    with open_log(path) as (stream, _):
        start = stream.read(1 << 16).removeprefix(codecs.BOM_UTF8)
    if start.startswith(b"\x1f\x8b"):
        raise ValueError(f"{path} is compressed: end its name with .gz")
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
        self._total_bytes = sum(path.stat().st_size for path in paths)
        self._bytes_read = 0
        self._kind = kind
        self._codes: dict[str, int] = {}
        self._described: dict[int, Floats | None] = {}
        self._ids: tuple[Arm, ...] = ()

    @property
    def share_read(self) -> float:
        return self._bytes_read / self._total_bytes

    def read(self) -> Log:
        """Every event, in file order."""
        parser = Parser(self._kind == "R6B", False, self._code_of_id, self._code_of_article)
        parser.reserve(1024)
        with progress_bar("Reading") as report:
            for _ in self._parse(parser):
                report(self.share_read)
                if parser.size == parser.capacity:  # be generous, since unwritten room is free
                    guess = int(1.3 * parser.size / self.share_read)
                    parser.reserve(max(min(guess, 1 << 25), 2 * parser.size))
        return self._take(parser)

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
            parser.line = 0
            for buffer, start, stop in self._whole_lines(path, parser):
                while start < stop:
                    yield
                    try:
                        start = parser.feed(buffer, start, stop)
                    except ValueError as error:
                        raise ValueError(f"{path}, line {parser.line}: {error}") from None

    def _whole_lines(self, path: Path, parser: Parser) -> Iterator[tuple[bytearray, int, int]]:
        buffer, filled, before = bytearray(BUFFER_BYTES + SLACK), 0, self._bytes_read
        with open_log(path) as (stream, raw):
            while True:
                count = stream.readinto(memoryview(buffer)[filled:-SLACK])
                self._bytes_read = before + raw.tell()
                if not count:  # the last line may lack its end, but not part of an article
                    self._check_whole(buffer[:filled], f"{path}, line {parser.line + 1}")
                    buffer[filled] = ord("\n")
                filled += count or 1
                stop = buffer.rfind(b"\n", 0, filled) + 1
                marked = not parser.line and buffer.startswith(codecs.BOM_UTF8)
                yield buffer, len(codecs.BOM_UTF8) * marked, stop
                if not count:
                    return
                buffer[: filled - stop] = buffer[stop:filled]
                filled -= stop
                if filled >= MAX_LINE_BYTES:
                    raise ValueError(f"{path}, line {parser.line + 1}: longer than {LINE_LIMIT}")
                if filled == len(buffer) - SLACK:
                    buffer += bytes(min(filled, MAX_LINE_BYTES - filled))

    def _check_whole(self, line: bytearray, where: str) -> None:
        article = bytes(line.rpartition(b"|")[2]).split()
        if self._kind == "R6A" and article and len(article) < 6:
            raise ValueError(f"{where}: the file is cut short in the middle of this line")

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
