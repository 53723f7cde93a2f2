"""Opening log files, compressed or not."""

import errno
import os
import shutil
import sys
import tempfile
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
        if not path.is_file():
            raise ValueError(f"{path} is a folder or a pipe: expected a log file")
    return paths


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only once it is whole and on disk."""
    target = path.resolve()  # so that a link stays a link
    if not target.parent.is_dir():
        raise FileNotFoundError(f"can't write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise ValueError(f"can't write {path}: it is a folder or a device")
    with tempfile.TemporaryDirectory(prefix=".fastbandit-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def open_log(path: Path) -> Iterator[tuple[Any, IO[bytes]]]:
    """The file's decompressed bytes, and the raw file, whose position shows progress."""
    compressor = COMPRESSORS.get(path.suffix.lower())
    with path.open("rb", buffering=0) as raw:
        try:
            yield compressor.open(raw, "rb") if compressor else raw, raw
        except _DAMAGE as error:
            raise ValueError(f"{path} is cut short or damaged: {error}") from None
