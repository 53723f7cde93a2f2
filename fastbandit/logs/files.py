"""Opening log files, compressed or not."""

import codecs
import errno
import filecmp
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_LINE_BYTES = 16 << 20
LINE_LIMIT = f"the limit of {MAX_LINE_BYTES >> 20} MiB"
# ISA-L inflates several times as fast as zlib.
COMPRESSORS: dict[str, Any] = {".gz": igzip, ".zst": zstd}
_DAMAGE: Any = (EOFError, igzip.BadGzipFile, isal_zlib.error, zstd.ZstdError)


def extensions(path: Path) -> tuple[str, str]:
    """The format's extension, and the compression's or ''."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in COMPRESSORS else (last, "")


def as_paths(source: object) -> list[Path] | None:
    """The existing files that `source` names, or None if it is not a path or a list of them."""
    names = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(names, list | tuple):
        return None
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise TypeError(f"expected a path, a list of paths or a data frame, got {source!r:.60}")
    paths = [Path(name).expanduser() for name in names]
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, "no such file", str(path))
        if path.is_file() and not path.stat().st_size:
            raise ValueError(f"{path} is empty")
        if not path.is_file():
            raise ValueError(f"{path} is a folder or a pipe: expected a log file")
    return paths


def distinct_files(paths: list[Path]) -> tuple[list[Path], tuple[str, ...]]:
    """Those that are not an earlier one again, byte for byte; and a note on the others."""
    by_start: dict[tuple[int, int], list[Path]] = {}
    kept, copies = [], []
    for path in paths:
        alike = []
        if path.is_file():  # it may be only on a worker's machine
            with path.open("rb") as file:
                alike = by_start.setdefault((path.stat().st_size, hash(file.read(4096))), [])
        if original := next((p for p in alike if filecmp.cmp(p, path, shallow=False)), None):
            copies.append(f"{path} is the same as {original}")
        else:
            alike.append(path)
            kept.append(path)
    if not copies:
        return kept, ()
    return kept, (f"Left out {len(copies):,} of {len(paths):,} files as copies: {copies[0]}.",)


def read_start(path: Path) -> bytes:
    """Enough of a file to tell its format by."""
    with open_log(path) as (stream, _):
        start: bytes = stream.read(1 << 16).removeprefix(codecs.BOM_UTF8)
    if start.startswith(b"\x1f\x8b"):
        raise ValueError(f"{path} is compressed: end its name with .gz")
    return start


@contextmanager
def open_log(path: Path) -> Iterator[tuple[Any, IO[bytes]]]:
    """The file's decompressed bytes, and the raw file, whose position shows progress."""
    compressor = COMPRESSORS.get(path.suffix.lower())
    with path.open("rb", buffering=0) as raw:
        try:
            yield compressor.open(raw, "rb") if compressor else raw, raw
        except _DAMAGE as error:
            raise ValueError(f"{path} is cut short or damaged: {error}") from None
