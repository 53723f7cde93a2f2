"""Defaults that follow the scale of the rewards, where a setting is left as None."""

from typing import Any, ClassVar, NamedTuple

from fastbandit.policies.base import Policy


class Centring(NamedTuple):
    """When a linear model's prior leaves 0 for the mean of all rewards."""

    margin: float  # the mean is more than this many standard deviations from 0
    least_weight: float  # and the rewards weigh this much


# An upper bound with the prior below the mean would never try another arm.
PROMPT_CENTRING = Centring(0.5, 0)
# Other ways of exploring do try them, and suffer only from a level that dwarfs the differences.
LATE_CENTRING = Centring(3, 9.5)


class ScaleFreePolicy(Policy):
    """Goes on from a saved service whose file spells out the fixed default that it began with."""

    _fixed_defaults: ClassVar[dict[str, Any]] = {}

    def _is_continued_by(self, saved: Policy) -> bool:
        unset = {k: v for k, v in self._fixed_defaults.items() if self._settings[k] is None}
        kind, settings, *rest = self._design()
        return saved._design() in (self._design(), (kind, settings | unset, *rest))
