"""How many threads the package may use."""

import os


def thread_count() -> int:
    """The cores that this process may run on, capped by FASTBANDIT_THREADS."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    cap = os.environ.get("FASTBANDIT_THREADS", "").strip()
    if cap and not (cap.isdecimal() and int(cap) > 0):
        raise ValueError(f"FASTBANDIT_THREADS must be a positive whole number, got {cap!r}")
    return min(cores, int(cap)) if cap else cores
