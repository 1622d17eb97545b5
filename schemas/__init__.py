"""What a request may say: tensors, descriptors and their enums, and the errors that refuse one."""

from schemas.data_type import DataType
from schemas.descriptors.arithmetic import (
    ActivationDescriptor,
    BatchNormalizationDescriptor,
    CastDescriptor,
    ElementwiseDescriptor,
    ElementwiseOperation,
    L2NormalizeDescriptor,
    NonMaxSuppressionDescriptor,
    ReduceDescriptor,
    ReductionOperation,
    SoftmaxDescriptor,
    TopKDescriptor,
)
from schemas.descriptors.core import (
    BatchToSpaceNdDescriptor,
    DequantizeDescriptor,
    InstanceNormalizationDescriptor,
    MeanStdDevDescriptor,
    QuantizeDescriptor,
    SpaceToBatchNdDescriptor,
)
from schemas.descriptors.shapes import (
    ConcatenateDescriptor,
    DepthToSpaceDescriptor,
    IOFormatInfo,
    PadDescriptor,
    PaddingMode,
    PermuteDescriptor,
    PrecisionType,
    PrintRegion,
    ReshapeDescriptor,
    SliceDescriptor,
    SpaceToDepthDescriptor,
)
from schemas.descriptors.shared import (
    ActivationFunction,
    ActivationLayerInfo,
    ConvertPolicy,
    DimensionRoundingType,
    PadStrideInfo,
    Size2D,
)
from schemas.descriptors.windows import (
    NormalizationDescriptor,
    NormType,
    PoolingDescriptor,
    PoolingType,
    RoiPoolingDescriptor,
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
from schemas.records import ROI
from schemas.tensor import Tensor
from schemas.tensor_info import TensorInfo

__all__ = [
    "ROI",
    "ActivationDescriptor",
    "ActivationFunction",
    "ActivationLayerInfo",
    "BackendUnavailableError",
    "BatchNormalizationDescriptor",
    "BatchToSpaceNdDescriptor",
    "CastDescriptor",
    "ConcatenateDescriptor",
    "ConvertPolicy",
    "DataLayout",
    "DataLayoutDimension",
    "DataType",
    "DepthToSpaceDescriptor",
    "DequantizeDescriptor",
    "DimensionRoundingType",
    "ElementwiseDescriptor",
    "ElementwiseOperation",
    "Format",
    "IOFormatInfo",
    "InstanceNormalizationDescriptor",
    "InvalidRequestError",
    "L2NormalizeDescriptor",
    "MeanStdDevDescriptor",
    "NonMaxSuppressionDescriptor",
    "NormType",
    "NormalizationDescriptor",
    "OpserveError",
    "PadDescriptor",
    "PadStrideInfo",
    "PaddingMode",
    "PermuteDescriptor",
    "PoolingDescriptor",
    "PoolingType",
    "PrecisionType",
    "PrintRegion",
    "QuantizationInfo",
    "QuantizeDescriptor",
    "Rectangle",
    "ReduceDescriptor",
    "ReductionOperation",
    "ReshapeDescriptor",
    "RoiPoolingDescriptor",
    "RoundingPolicy",
    "Size2D",
    "SliceDescriptor",
    "SoftmaxDescriptor",
    "SpaceToBatchNdDescriptor",
    "SpaceToDepthDescriptor",
    "Tensor",
    "TensorInfo",
    "TopKDescriptor",
    "UnknownOperatorError",
    "UnsupportedError",
    "ValidRegion",
]
