"""What a request may say: tensors, descriptors and their enums, and the errors that refuse one."""

from schemas.data_type import DataType
from schemas.descriptors.core import (
    BatchToSpaceNdDescriptor,
    DequantizeDescriptor,
    InstanceNormalizationDescriptor,
    MeanStdDevDescriptor,
    QuantizeDescriptor,
    SpaceToBatchNdDescriptor,
)
from schemas.errors import (
    BackendUnavailableError,
    InvalidRequestError,
    OpserveError,
    UnknownOperatorError,
    UnsupportedError,
)
from schemas.image import Format, Rectangle, ValidRegion
from schemas.layout import DataLayout, DataLayoutDimension
from schemas.quantization import QuantizationInfo, RoundingPolicy
from schemas.tensor import Tensor
from schemas.tensor_info import TensorInfo

__all__ = [
    "BackendUnavailableError",
    "BatchToSpaceNdDescriptor",
    "DataLayout",
    "DataLayoutDimension",
    "DataType",
    "DequantizeDescriptor",
    "Format",
    "InstanceNormalizationDescriptor",
    "InvalidRequestError",
    "MeanStdDevDescriptor",
    "OpserveError",
    "QuantizationInfo",
    "QuantizeDescriptor",
    "Rectangle",
    "RoundingPolicy",
    "SpaceToBatchNdDescriptor",
    "Tensor",
    "TensorInfo",
    "UnknownOperatorError",
    "UnsupportedError",
    "ValidRegion",
]
