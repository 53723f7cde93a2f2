from typing import final

from fastbandit_kernels.ridge import Ridge

@final
class Logistic(Ridge): ...
