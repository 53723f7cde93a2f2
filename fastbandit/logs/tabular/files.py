"""Table files as bytes and lines: unpacked, and checked."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fastbandit.logs.files import LINE_LIMIT, MAX_LINE_BYTES, open_log

JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")


def decompress(path: Path, target: Path) -> None:
    """Done here because DuckDB 1.4 takes a cut-off stream for a shorter file."""
    with open_log(path) as (stream, _), target.open("wb") as plain:
        shutil.copyfileobj(stream, plain)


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
