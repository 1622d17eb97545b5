"""Layers that carry a state along a sequence."""

from enum import auto
from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool

from schemas.base import Choice, Integer, PositiveReal, Schema
from schemas.descriptors.shared import ActivationFunction, ActivationLayerInfo
from schemas.errors import one_of, require_one_of


class RecurrentDirection(Choice):
    FORWARD = auto()
    REVERSE = auto()
    BIDIRECTIONAL = auto()


CELL_FUNCTIONS = ("LOGISTIC", "TANH", "HARD_SIGMOID", "RELU", "LU_BOUNDED_RELU", "LEAKY_RELU", "IDENTITY")


def _of_a_cell(activation: ActivationLayerInfo) -> ActivationLayerInfo:
    require_one_of(CELL_FUNCTIONS, activation.function, "function")
    return activation


_Activation = Annotated[ActivationLayerInfo, AfterValidator(_of_a_cell)]


class RnnDescriptor(Schema):
    direction: RecurrentDirection = RecurrentDirection.FORWARD
    time_major: StrictBool = Field(False, description="`input` and `output` have the steps first, and then the batch.")
    activation: _Activation = Field(
        ActivationLayerInfo(function=ActivationFunction.TANH),
        description=f"{one_of(CELL_FUNCTIONS)}.",
    )
    clip: PositiveReal | None = Field(None, description="The greatest magnitude of the sums that are activated.")


class GatedDescriptor(RnnDescriptor):
    gate_activation: _Activation = Field(
        ActivationLayerInfo(function=ActivationFunction.LOGISTIC), description="Likewise."
    )


class GruDescriptor(GatedDescriptor):
    linear_before_reset: StrictBool = Field(
        True, description="The reset gate scales the state's product, as in PyTorch and Keras, and not the state."
    )


class LstmDescriptor(GatedDescriptor):
    clipping_thres_cell: PositiveReal | None = Field(None, description="The greatest magnitude of the cell state.")
    hidden_state_scale: PositiveReal | None = Field(
        None, description="With it, each step rounds the hidden state to what QASYMM8_SIGNED holds."
    )
    hidden_state_zero_point: Annotated[Integer, Field(ge=-128, le=127)] = Field(0, description="That type's offset.")
