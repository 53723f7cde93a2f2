"""LinUCB's core loops as a share of what this machine can do on one thread.

    FASTBANDIT_THREADS=1 OPENBLAS_NUM_THREADS=1 python bench/hardware.py

The limits are BLAS's: a large matrix product for arithmetic, and for memory a dot product or an
in-place scaling of as many bytes as the model has. Rewards are all 0, so no arm can be skipped.
"""

import timeit

import numpy as np
from scipy.linalg.blas import dscal

import fastbandit as fb


def seconds(job):
    return min(timeit.repeat(job, number=1, repeat=15))


def shares(features, arms, flops):
    rng = np.random.default_rng(0)
    contexts, shown = rng.normal(size=(100_000, features)), rng.permutation(100_000) % arms
    policy = fb.LinUCB(features, intercept=False)
    policy.update_batch(shown, np.zeros(len(shown)), contexts)
    model, triangle = np.ones(arms * policy._estimator.record_size), features * (features + 1)
    half, laps = len(model) // 2, max(10**7 // len(model), 2)
    read = seconds(lambda: [model[:half] @ model[-half:] for _ in range(laps)]) / laps
    rewrite = seconds(lambda: [dscal(-1, model) for _ in range(laps)]) / laps
    few, block = list(contexts[:laps]), contexts[: 64 * -(-laps // 8)]
    events = shown[:5000].tolist(), [0] * 5000, list(contexts[:5000])
    return {
        "select": ("memory", read * laps, lambda: list(map(policy.select, few))),
        "update": ("memory", rewrite / arms * 5000, lambda: list(map(policy.update, *events))),
        "select_batch": (
            "arithmetic",
            len(block) * arms * triangle / flops,
            lambda: policy.select_batch(block),
        ),
        "update_batch": (
            "arithmetic",
            len(shown) * 2 * triangle / flops,
            lambda: policy.update_batch(shown, np.zeros(len(shown)), contexts),
        ),
    }


if __name__ == "__main__":
    square = np.ones((1500, 1500))
    other = square.copy()
    flops = 2 * 1500**3 / seconds(lambda: square @ other)
    print(f"Arithmetic: {flops / 1e9:.0f} GFLOP/s\n\n| Job | Limit | 32 x 100 | 128 x 1,000 |")
    print("|---|---|---:|---:|")
    tables = [shares(*shape, flops) for shape in ((32, 100), (128, 1000))]
    for name, (limit, _, _) in tables[0].items():
        cells = [f"{table[name][1] / seconds(table[name][2]):.0%}" for table in tables]
        print(f"| `{name}` | {limit} | {' | '.join(cells)} |", flush=True)
