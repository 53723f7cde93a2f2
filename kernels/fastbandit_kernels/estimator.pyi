from typing_extensions import disjoint_base

MAX_MODEL_BYTES: int

@disjoint_base
class Estimator: ...
