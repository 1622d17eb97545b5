import numpy as np
import pytest

from engine.operators.registry import OPERATORS
from schemas import ActivationFunction, DataType, Format
from schemas.descriptors.color import CONVERTIBLE
from schemas.descriptors.recurrent import CELL_FUNCTIONS
from tests.kernels.harness import check
from tests.kernels.pairs import choices_and_requests

pytestmark = pytest.mark.slow

# The values that an operator refuses in any request, besides formats and data types.
REFUSED = {
    **{name: {"AREA", "BICUBIC"} for name in ("remap", "warp_affine", "warp_perspective")},
    **{name: set(ActivationFunction) - set(CELL_FUNCTIONS) for name in ("rnn", "gru", "lstm")},
    "grid_sample": {"AREA"},
    "roi_align": {"L2"},
    "deconvolution": {"CEIL"},
}


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_target_agrees_with_the_reference_on_every_pair_of_choices(operator):
    choices, requests = choices_and_requests(OPERATORS[operator])
    rng, made, first_types = np.random.default_rng(0), set(), set()
    for draft, values in requests:
        try:
            check(operator, *draft.request(rng))
        except AssertionError as error:
            error.add_note(f"{draft.infos}\n{draft.descriptor}")
            raise
        made |= values.items()
        first_types.add(draft.infos[OPERATORS[operator].inputs[0]].data_type)

    # A value that no request reaches needs a strategy that draws what goes with it.
    left_out = {value for path, values in choices.items() for value in values if (path, value) not in made}
    assert {value for value in left_out if not isinstance(value, DataType | Format)} == REFUSED.get(operator, set())
    assert first_types == set(OPERATORS[operator].data_types)


def test_the_pairs_hold_every_conversion_of_colours():
    _, requests = choices_and_requests(OPERATORS["color_convert"])
    made = {(values["inputs.input"], values["descriptor.format"]) for _, values in requests}
    assert made == {(source, target) for source in CONVERTIBLE for target in CONVERTIBLE}
