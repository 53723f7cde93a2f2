"""The arms' features that a Joiner's logs must carry."""

from collections.abc import Iterable
from weakref import WeakSet

from fastbandit.aliases import Arm, Floats
from fastbandit.policies.base import Policy
from fastbandit_kernels.gate import Gate


class ArmFeatures:
    """Each log gets those of its candidates, and of all arms described since the log before.

    So one log is enough to judge a policy on, and all together give every arm's latest features.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy, self._lock = policy, Gate()
        self._unlogged: dict[Arm, None] = {}
        self._removed: dict[Arm, Floats] = {}  # open decisions may have offered them
        self._removed_by: dict[Arm, float] = {}  # the first flush that knew of each removal
        policy._arm_watchers = WeakSet([*(policy._arm_watchers or ()), self])
        self.described(policy.arms)

    def described(self, arms: Iterable[Arm]) -> None:
        with self._lock:
            self._unlogged |= dict.fromkeys(arms)

    def removing(self, features: dict[Arm, Floats]) -> None:
        with self._lock:
            self._removed |= features
            for arm in features:
                self._removed_by.pop(arm, None)

    def removed(self) -> dict[Arm, Floats]:
        with self._lock:
            return dict(self._removed)

    def for_log(self, candidates: Iterable[Arm]) -> dict[Arm, Floats]:
        with self._lock:
            arms, self._unlogged = self._unlogged | dict.fromkeys(candidates), {}
        live = self._policy._features_of(arms)
        known = self.removed() | live
        return {arm: known[arm] for arm in arms if arm in known}

    def expire(self, now: float, window: float) -> None:
        """Forgets the removed arms that no open decision can have offered."""
        with self._lock:
            for arm in list(self._removed):
                # The second window is for workers, which hear of a removal late.
                if self._removed_by.setdefault(arm, now) + 2 * window < now:
                    del self._removed[arm], self._removed_by[arm]
                    self._unlogged.pop(arm, None)

    def restart_expiry(self) -> None:
        with self._lock:
            self._removed_by.clear()
