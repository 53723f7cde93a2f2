"""Table files as bytes and lines: their extensions, their compression and their limits."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fastbandit.logs.files import COMPRESSORS, open_log

MAX_LINE_BYTES = 16 * 2**20
LINE_LIMIT = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")


def extensions(path: Path) -> tuple[str, str]:
    """The format's extension, and the compression's or ''."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in COMPRESSORS else (last, "")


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
