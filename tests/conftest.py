import os
from pathlib import Path

import pytest
from hypothesis import settings

from fastbandit_kernels import ridge

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("quick")


@pytest.fixture(scope="module", params=ridge.RUNNABLE)
def every_build(request):
    """Runs a test on each build of the vector loops that this CPU can run."""
    usual = ridge.IN_USE
    ridge.use_loops(request.param)
    yield
    ridge.use_loops(usual)


@pytest.fixture
def real_data():
    if not os.environ.get("FASTBANDIT_TEST_DATA"):
        pytest.skip("FASTBANDIT_TEST_DATA is not set")
    return Path(os.environ["FASTBANDIT_TEST_DATA"])
