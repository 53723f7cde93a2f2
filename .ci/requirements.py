"""Prints requirements from pyproject.toml, one a line, for pip."""

import argparse
import re
import tomllib
from itertools import chain
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*", help="print these extras' packages")
    parser.add_argument("--lowest", action="store_true", help="and pin every lower bound")
    options = parser.parse_args()
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    extras = settings["project"]["optional-dependencies"]
    lines = [line for extra in options.extras for line in extras[extra]]
    if options.lowest:
        declared = chain(
            settings["build-system"]["requires"],
            settings["project"]["dependencies"],
            # The linters run no code of ours, and need a newer rich than we do.
            *(packages for extra, packages in extras.items() if extra != "lint"),
        )
        # Without a package's own extras: jax[cuda12] is several gigabytes.
        lines += {re.sub(r"(\[.*\])?>=", "==", line, count=1) for line in declared if ">=" in line}
    print(*sorted(lines), sep="\n")


if __name__ == "__main__":
    main()
