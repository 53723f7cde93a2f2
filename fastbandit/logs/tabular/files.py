"""Table files as bytes and lines: unpacked, and checked."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fastbandit.logs.files import LINE_LIMIT, MAX_LINE_BYTES, open_log

JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")


def decompress(path: Path, target: Path, has_lines: bool) -> None:
    """Done here because DuckDB 1.4 takes a cut-off stream for a shorter file.

    It stops within a line that is too long, which is then for `require_short_lines` to name.
    """
    unbroken = 0
    with open_log(path) as (stream, _), target.open("wb") as plain:
        while not (has_lines and unbroken >= MAX_LINE_BYTES) and (piece := stream.read(1 << 20)):
            plain.write(piece)
            unbroken = 0 if b"\n" in piece or b"\r" in piece else unbroken + len(piece)


def require_short_lines(path: Path, label: str) -> None:
    """DuckDB drops a last line that outgrows its buffer, without a word."""
    half = MAX_LINE_BYTES // 2  # a line that is too long covers one of these blocks
    with path.open("rb") as file:
        for start in range(0, path.stat().st_size, half):
            file.seek(start)
            if len(file.readline(half)) == half:
                deque(lines(path, label), maxlen=0)
                return


def lines(path: Path, label: str) -> Iterator[str]:
    """Checked lines with their line ends."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), ""), 1):
            try:
                size = len(line.encode())
            except UnicodeEncodeError:
                raise ValueError(f"{label}, line {number}: not UTF-8; save it as UTF-8") from None
            if size >= MAX_LINE_BYTES:
                raise ValueError(f"{label}, line {number}: longer than {LINE_LIMIT}")
            yield line
