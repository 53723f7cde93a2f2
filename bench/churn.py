"""Resident memory over ten million decisions, with a new arm every thousand.

python bench/churn.py
"""

from pathlib import Path

import numpy as np

import fastbandit as fb

if __name__ == "__main__":
    joiner = fb.Joiner(fb.LinUCB(6, epsilon=0.05), window=10_000, idle=10_000)
    users = list(np.random.default_rng(0).random((1000, 6)))
    print("| Decisions | Arms held | Resident MB |\n|---:|---:|---:|")
    for step in range(10_000):
        offered = [f"item-{number}" for number in range(step, step + 20)]
        for now, user in enumerate(users, 1000 * step):
            decision = joiner.policy.decide(user, offered, now=now)
            joiner.shown(decision)
            if now % 20 == 0:
                joiner.reward(decision.id, decision.arm, now=now)
        joiner.flush(now)
        if step + 1 in (100, 1000, 5000, 10_000):
            kilobytes = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0])
            print(
                f"| {now + 1:,} | {len(joiner.policy.arms)} | {kilobytes / 1024:.1f} |", flush=True
            )
