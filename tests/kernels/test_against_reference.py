import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.operators.registry import ALL_OPERATORS
from tests.kernels.harness import check
from tests.kernels.strategies import REQUESTS


# A new operator fails here until it has a strategy.
@pytest.mark.parametrize("operator", ALL_OPERATORS)
@given(data=st.data(), offset=st.sampled_from([0, 1, 2, 4, 7]))
def test_every_target_agrees_with_the_reference(operator, data, offset):
    inputs, descriptor = data.draw(REQUESTS[operator])
    check(operator, inputs, descriptor, offset=offset)
