"""The saved file: a JSON header, arrays of doubles, and a checksum. See docs/saving.md."""

import json
import os
import struct
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from isal.isal_zlib import crc32

from fastbandit.aliases import Floats
from fastbandit_kernels.store import aligned_empty

MAGIC = b"\x89FBANDIT"
VERSION = 1
_PREFIX = struct.Struct("<8sIQQ")  # the magic, the version, and the bytes of header and of arrays
_CHECKSUM = struct.Struct("<I")
_PIECE = 1 << 18  # summed while it is still in the cache

Arrays = Mapping[str, Floats]


def shapes(arrays: Arrays) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def write(file: IO[bytes], header: dict[str, Any], arrays: Arrays) -> None:
    text = json.dumps({**header, "arrays": shapes(arrays)}, separators=(",", ":")).encode()
    prefix = _PREFIX.pack(MAGIC, VERSION, len(text), sum(a.nbytes for a in arrays.values()))
    checksum = 0
    parts: list[Any] = [prefix, text, *(array.reshape(-1).data for array in arrays.values())]
    for part in parts:
        file.write(part)
        checksum = crc32(part, checksum)
    file.write(_CHECKSUM.pack(checksum))


def read(
    file: IO[bytes], name: str, known_header: dict[str, Any] | None = None
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """The header and the arrays. Nothing is allocated beyond the file's real size."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    prefix = file.read(_PREFIX.size)
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise ValueError(f"{name} is not a saved fastbandit file")
    if len(prefix) < _PREFIX.size:
        raise ValueError(f"{name} is truncated: it has only {size} bytes")
    _, version, header_bytes, array_bytes = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise ValueError(
            f"{name} is in format {version}, from a newer fastbandit: upgrade to load it"
        )
    stated = _PREFIX.size + header_bytes + array_bytes + _CHECKSUM.size
    if size != stated or array_bytes % 8:
        cause = "is truncated" if size < stated else "has been altered"
        raise ValueError(f"{name} {cause}: it has {size:,} bytes, but states {stated:,}")

    text, numbers = file.read(header_bytes), aligned_empty(1, array_bytes // 8)[0]
    checksum, memory = crc32(text, crc32(prefix)), numbers.data.cast("B")
    for start in range(0, array_bytes, _PIECE):
        file.readinto(memory[start : start + _PIECE])  # type: ignore[attr-defined]
        checksum = crc32(memory[start : start + _PIECE], checksum)
    if file.read() != _CHECKSUM.pack(checksum):
        raise ValueError(f"{name} has been altered or damaged: its checksum does not match")

    try:
        header, arrays = known_header or json.loads(text), {}
        for key, (rows, columns) in header["arrays"].items():
            arrays[key] = numbers[: rows * columns].reshape(rows, columns)
            numbers = numbers[rows * columns :]
    except MALFORMED as error:
        raise malformed(name, error) from None
    return header, arrays


def stored(arrays: dict[str, Floats], name: str, shape: tuple[int, ...]) -> Floats:
    """A saved array, which must be finite and of this size."""
    if not np.isfinite(array := arrays[name].reshape(shape)).all():
        raise ValueError(f"{name} is not finite")
    return array


# What contents that pass the checksum, yet did not come from `write`, may raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def malformed(name: str, error: Exception) -> ValueError:
    return ValueError(f"{name} has been altered: its contents make no sense ({error!r:.200})")
