"""Text logs as buffers of whole lines, for a parser to go through."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from fastbandit.logs.files import LINE_LIMIT, MAX_LINE_BYTES, open_log

BUFFER_BYTES = 1 << 20  # few reads, yet still in the cache when it is parsed


class Counter(Protocol):
    line: int  # the number of the last line that was begun


class Lines:
    """One pass over files. `slack` bytes follow the lines, for a parser that reads ahead."""

    def __init__(self, paths: list[Path], slack: int) -> None:
        self._total_bytes = sum(path.stat().st_size for path in paths)
        self._bytes_read = 0
        self._slack = slack

    @property
    def share_read(self) -> float:
        return self._bytes_read / self._total_bytes

    def of(
        self, path: Path, counter: Counter, is_cut: Callable[[bytearray], bool] = lambda last: False
    ) -> Iterator[tuple[bytearray, int, int]]:
        """A buffer, with where its lines start and stop. `is_cut` judges an unended last line."""
        slack, before, counter.line = self._slack, self._bytes_read, 0
        buffer, filled = bytearray(BUFFER_BYTES + slack), 0
        with open_log(path) as (stream, raw):
            while True:
                count = stream.readinto(memoryview(buffer)[filled:-slack])
                self._bytes_read = before + raw.tell()
                if not count:
                    if not filled:
                        return
                    if is_cut(buffer[:filled]):
                        cause = "the file is cut short in the middle of this line"
                        raise located(cause, path, counter.line + 1)
                    buffer[filled] = ord("\n")
                filled += count or 1
                if stop := buffer.rfind(b"\n", 0, filled) + 1:
                    marked = not counter.line and buffer.startswith(codecs.BOM_UTF8)
                    yield buffer, len(codecs.BOM_UTF8) * marked, stop
                if not count:
                    return
                buffer[: filled - stop] = buffer[stop:filled]
                filled -= stop
                if filled >= MAX_LINE_BYTES:
                    raise located(f"longer than {LINE_LIMIT}", path, counter.line + 1)
                if filled == len(buffer) - slack:
                    buffer += bytes(min(filled, MAX_LINE_BYTES - filled))


def located(cause: object, path: Path, line: int) -> ValueError:
    if isinstance(cause, UnicodeError):
        cause = "not UTF-8; save it as UTF-8"
    return ValueError(f"{path}, line {line}: {cause}")
