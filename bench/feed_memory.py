"""The memory of a million users with 20 tags each, of 50,000.

python bench/feed_memory.py
"""

import resource

import numpy as np

import fastbandit as fb

if __name__ == "__main__":
    rng, selector = np.random.default_rng(0), fb.feed.InterestSelector()
    tags = [f"tag {number}" for number in range(50_000)]
    for _ in range(2):  # so that profiles grow, as they do in use
        for user, first in enumerate(map(int, rng.integers(len(tags) - 10, size=10**6))):
            selector.add(f"user {user}", dict.fromkeys(tags[first : first + 10], (1, 0)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{len(selector.counts('user 7'))} tags each; the process peaked at {peak:,.0f} MB")
