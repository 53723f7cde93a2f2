import sys

import pytest
from past_limits import MESSAGES, outcomes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")


@pytest.fixture(scope="module")
def raised(tmp_path_factory):
    return {name: error for name, error, _ in outcomes(tmp_path_factory.mktemp("limits"))}


@pytest.mark.parametrize("case", MESSAGES)
def test_input_past_a_limit_is_refused_under_a_memory_cap(raised, case):
    assert raised[case].startswith("ValueError")
    assert MESSAGES[case] in raised[case]
