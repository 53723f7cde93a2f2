"""MABWiser 2.7.4's interface, on fastbandit's kernels.

>>> mab = MAB(["a", "b"], LearningPolicy.UCB1())
>>> mab.fit(["a", "b"], [0, 1])
>>> mab.predict()
'b'
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from fastbandit.compat.mabwiser import mab, utils
from fastbandit.compat.mabwiser.mab import MAB
from fastbandit.compat.mabwiser.policies import (
    LearningPolicy,
    LearningPolicyType,
    NeighborhoodPolicy,
    NeighborhoodPolicyType,
)
from fastbandit.compat.mabwiser.utils import Arm, Num

__all__ = [
    "MAB",
    "Arm",
    "LearningPolicy",
    "LearningPolicyType",
    "NeighborhoodPolicy",
    "NeighborhoodPolicyType",
    "Num",
    "install",
]


def install() -> None:
    """Makes `import mabwiser.mab` and `mabwiser.utils` give ours. Call it before those imports."""
    package = module_from_spec(ModuleSpec("mabwiser", None, is_package=True))
    vars(package).update(mab=mab, utils=utils, __version__=mab.__version__)
    simulator = module_from_spec(ModuleSpec("mabwiser.simulator", None))
    vars(simulator)["__getattr__"] = _refuse_simulator
    for name in [name for name in sys.modules if name.partition(".")[0] == "mabwiser"]:
        del sys.modules[name]
    parts = {"mab": mab, "utils": utils, "simulator": simulator}
    sys.modules.update({f"mabwiser.{name}": part for name, part in parts.items()}, mabwiser=package)


def _refuse_simulator(name: str) -> None:
    if name.startswith("_"):
        raise AttributeError(name)
    raise ImportError("MABWiser's Simulator is not included: use fastbandit.replay or compare")
