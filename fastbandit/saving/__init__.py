"""Saving and loading policies and joiners. Loading never runs code."""

import io
import os
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from fastbandit.aliases import Floats
from fastbandit.atomic import replacing
from fastbandit.joiner import Joiner
from fastbandit.policies.base import Policy
from fastbandit.saving import container
from fastbandit.saving.joiners import pack_joiner, unpack_joiner
from fastbandit.saving.policies import KINDS, pack_policy, unpack_policy
from fastbandit.settings import random_key

# Only a file of one of these makes the core load its package.
PACKAGES = {
    **dict.fromkeys(("InterestSelector", "QuotaTuner"), "feed"),
    **dict.fromkeys(("QLearning", "Sarsa", "SarsaLambda", "PageValues"), "rl"),
    **dict.fromkeys(("DQN", "ActorCritic", "DDPG"), "rl"),
}


def save(saved: Any, path: str | os.PathLike[str], **extras: Any) -> None:
    """Replaces the file only with one that has been seen to load."""
    with replacing(Path(path)) as draft, draft.open("w+b") as file:
        header = dump(saved, file, **extras)
        try:
            # Parsing the header again would hold up every other thread.
            _build(*container.read(file, "the new file", header), "the new file")
        except ValueError as error:
            raise ValueError(f"{path} is left as it was, since {error}") from None


def load(path: str | os.PathLike[str], *, seed: int | None = None) -> Any:
    """The policy, Joiner, agent or part of a feed that `save` wrote.

    A seeded policy goes on where it stopped, and an unseeded one draws fresh entropy; `seed`
    restarts either from that seed.
    """
    with Path(path).expanduser().open("rb") as file:
        return restore(file, str(path), seed)[0]


def to_bytes(saved: Any) -> bytes:
    file = io.BytesIO()
    dump(saved, file)
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    return restore(io.BytesIO(data), "the snapshot")[0]


def dump(saved: Any, file: IO[bytes], **extras: Any) -> dict[str, Any]:
    """`extras` are further fields of the header, which it returns."""
    if isinstance(saved, Joiner):
        header, arrays = pack_joiner(saved)
    elif not isinstance(saved, Policy):
        fields, arrays = saved._pack()
        header = {"policy": {"class": saved._kind, **fields}}
    else:
        fields, arrays = pack_policy(saved)
        header = {"policy": fields}
    container.write(file, header := header | extras, arrays)
    return header | {"arrays": container.shapes(arrays)}


def restore(file: IO[bytes], name: str, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
    """What was dumped, and the file's header."""
    random_key(seed)  # a bad seed is the caller's mistake, not the file's
    header, arrays = container.read(file, name)
    return _build(header, arrays, name, seed), header


def _build(
    header: dict[str, Any], arrays: dict[str, Floats], name: str, seed: int | None = None
) -> Any:
    try:
        if (kind := header["policy"]["class"]) in KINDS:
            policy = unpack_policy(header["policy"], arrays, seed)
            if "joiner" in header:
                return unpack_joiner(policy, header["joiner"], arrays["contexts"])
            return policy
        if kind in PACKAGES:
            built = getattr(import_module(f"fastbandit.{PACKAGES[kind]}"), kind)
            return built._unpack(header["policy"], arrays, seed)
    except container.MALFORMED as error:
        raise container.malformed(name, error) from None
    raise ValueError(f"{name} holds a {kind!r:.60}, from a newer fastbandit: upgrade to load it")
