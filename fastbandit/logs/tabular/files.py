"""Table files as bytes and lines: their extensions, their compression and their limits."""

import shutil
from collections.abc import Iterator
from functools import partial
from gzip import BadGzipFile
from pathlib import Path
from typing import Any, BinaryIO

import zstandard
from isal import igzip, isal_zlib

MAX_LINE_BYTES = 16 * 2**20
LINE_LIMIT = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json")
_DAMAGE: tuple[Any, ...] = (EOFError, BadGzipFile, isal_zlib.error, zstandard.ZstdError)


def extensions(path: Path) -> tuple[str, str]:
    """The format's extension, and the compression's or ''."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in (".gz", ".zst") else (last, "")


def decompress(path: Path, target: Path) -> None:
    """Done here because DuckDB 1.4 takes a cut-off stream for a shorter file."""
    with path.open("rb") as packed, target.open("wb") as plain:
        try:
            if extensions(path)[1] == ".gz":
                with igzip.open(packed) as stream:  # type: ignore[no-untyped-call]
                    shutil.copyfileobj(stream, plain)
            else:
                plain.writelines(_zstd_blocks(packed))
        except _DAMAGE as error:
            raise ValueError(f"{path} is cut off or damaged: {error}") from None


def _zstd_blocks(packed: BinaryIO) -> Iterator[bytes]:
    frame = None
    while data := packed.read(2**14):
        while data:
            frame = frame or zstandard.ZstdDecompressor().decompressobj()
            yield frame.decompress(data)
            data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("it ends inside a frame")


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
