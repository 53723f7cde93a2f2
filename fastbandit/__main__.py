"""`python -m fastbandit` is the `fastbandit` command."""

import sys

from fastbandit.cli import main

if __name__ == "__main__":
    sys.exit(main())
