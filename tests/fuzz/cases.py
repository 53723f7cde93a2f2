"""A case is a target and a number, which seeds all of its damage."""

import random
import warnings

from fuzz import parsers, saved

TARGETS = parsers.TARGETS | saved.TARGETS


def is_accepted(target, number, folder):
    """False for a clear refusal. Any other error is a find, and is raised."""
    try:
        with warnings.catch_warnings(action="ignore"):  # absurd numbers overflow
            TARGETS[target](random.Random(f"{target} {number}"), folder)
    except Exception as error:
        if type(error) is ValueError:  # a subclass is some decoder's own, which names no file
            return False
        error.add_note(f"in case {number} of {target}")
        raise
    return True
