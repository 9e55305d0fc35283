import pytest

from paddlejax.nn import functional as F
from tests.support.spatial_replay import GROUPS, check_against_paddle

OF_FUNCTIONAL = [name for name, cases in GROUPS.items() if hasattr(F, cases[0]["function"])]


@pytest.mark.parametrize("group", OF_FUNCTIONAL)
def test_outputs_and_gradients(group):
    check_against_paddle(F, GROUPS[group])
