import pytest

from schemas import InvalidRequestError, UnsupportedError
from tests.conformance import CASES, assert_meets, case_id, to_tensor
from tests.kernels.harness import TARGETS, engine_for


@pytest.mark.parametrize("target", ["reference", *TARGETS])
@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_case(case, target):
    def run():
        inputs = {name: to_tensor(tensor) for name, tensor in case["request"]["inputs"].items()}
        return engine_for(target).run(case["operator"], inputs, case["request"].get("descriptor"))

    if "status" in case["expect"]:
        with pytest.raises((InvalidRequestError, UnsupportedError)):
            run()
    else:
        assert_meets(case, run())
