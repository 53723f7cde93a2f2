"""Times the refusal of input past each limit, under a memory cap. Fails if one takes a second.

PYTHONPATH=tests python bench/limits.py
"""

import sys
import tempfile

from past_limits import outcomes

with tempfile.TemporaryDirectory() as folder:
    rows = sorted(outcomes(folder), key=lambda row: row[2])
for name, raised, seconds in rows:
    print(f"{seconds:6.3f} s  {name:26}{raised.partition(':')[0]}")
sys.exit(any(seconds >= 1 or not raised.startswith("ValueError") for _, raised, seconds in rows))
