"""What workers and the learner keep in Redis. See docs/fleet.md."""

import json
from dataclasses import dataclass
from typing import Any

from fastbandit.policies.base import Policy
from fastbandit.saving import to_bytes
from fastbandit_kernels.decision import as_time

FORMAT = 1
MAX_SNAPSHOT_BYTES = 500 << 20  # Redis refuses a value above 512 MiB
HEARTBEAT_SECONDS = 1.0  # a worker with nothing to send still sends a batch this often


class Keys:
    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"name must be a str, got {name!r:.60}")
        self.events, self.snapshot, self.offer, self.owner, self.lease = (
            f"{{{name}}}:{part}" for part in ("events", "snapshot", "offer", "owner", "lease")
        )
        self.resend = f"{{{name}}}:resend:"
        self.quotas, self.quota_state, self.quota_offer, self.quota_counts, self.interests = (
            f"{{{name}}}:{part}"
            for part in ("quotas", "quota-state", "quota-offer", "quota-counts:", "interests:")
        )


@dataclass(frozen=True)
class Batch:
    """One stream entry. A worker numbers its batches, so one that it sent twice counts once."""

    worker: str
    number: int
    until: float | None  # all its events up to this time are now sent; None once it has closed
    dropped: int  # by this worker, so far
    events: list[list[Any]]  # each a kind, then that kind's fields
    pools: list[tuple[Any, ...]]  # the distinct candidate lists, which events give by place
    # A batch may lack these two.
    before: int | None = None  # how many events its worker's earlier batches held
    behind: float | None = None  # seconds from `until` to the attempt that sent it

    def fields(self) -> dict[str, str]:
        """Without `behind`, which each attempt adds as a field of its own."""
        stated = {"format": FORMAT, **vars(self)}
        del stated["behind"]
        return {"batch": json.dumps(stated, separators=(",", ":"))}

    @classmethod
    def parse(cls, fields: dict[bytes, bytes]) -> "Batch | None":
        """None for an entry that no worker wrote."""
        try:
            stated = json.loads(fields[b"batch"])
            if not stated["format"] > FORMAT:
                until = None if stated["until"] is None else as_time(stated["until"])
                counts = int(stated["number"]), until, int(stated["dropped"])
                pools = [tuple(pool) for pool in stated["pools"]]
                before = None if stated.get("before") is None else int(stated["before"])
                behind = as_time(float(fields[b"behind"])) if b"behind" in fields else None
                events = list(stated["events"])
                return cls(str(stated["worker"]), *counts, events, pools, before, behind)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return None
        raise ValueError(
            "a worker runs a newer fastbandit: upgrade the learner, and start it again"
        )


def snapshot(policy: Policy) -> bytes:
    size = policy._estimator.trained_bytes
    if size <= MAX_SNAPSHOT_BYTES:  # or else it is refused without being copied
        size = len(data := to_bytes(policy))
    if size > MAX_SNAPSHOT_BYTES:
        raise ValueError(
            f"a snapshot may take {MAX_SNAPSHOT_BYTES >> 20} MiB, but this policy takes "
            f"{size >> 20:,}: remove old arms"
        )
    return data
