"""Replacing a file so that a crash or a full disk leaves the old one or the new one."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write in place, which becomes `path` only once it is whole and on disk."""
    target = path.expanduser().resolve()  # so that a link stays a link
    if not target.parent.is_dir():
        raise FileNotFoundError(f"can't write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise ValueError(f"can't write {path}: it is a folder or a device")
    # One name for every writer, so that killed ones leave at most one draft behind.
    draft = target.with_name(f".{target.name[-200:]}.draft")
    descriptor = _lock(draft)
    try:
        try:
            os.ftruncate(descriptor, 0)
            if target.exists():
                os.fchmod(descriptor, target.stat().st_mode & 0o777 | 0o200)
            yield draft
            os.fsync(descriptor)
        except BaseException as error:
            draft.unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno and not error.filename:
                error.filename = str(path)
            raise
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        rename(draft, target)
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not do it, after a fork
        os.close(descriptor)


def rename(source: Path, target: Path) -> None:
    """Renames within one folder, in a way that outlasts a power cut."""
    source.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _lock(draft: Path) -> int:
    while True:
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The writer that we waited for may have renamed this very file.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), draft.stat()):
                    return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)
