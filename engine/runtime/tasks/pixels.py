"""A model's input as a picture, and the `preprocess` that makes one."""

from typing import Any, NamedTuple

import numpy as np

from engine.graph.network import Network
from schemas import DataLayout, DataType, Format, InputSpec, InvalidRequestError, PreprocessDescriptor, UnsupportedError

MASK = "pixel_mask"
"""DETR's second input, which tells pixels from padding."""


class PictureInput(NamedTuple):
    name: str
    spec: InputSpec
    layout: DataLayout
    channels: int
    height: int | None
    width: int | None

    @classmethod
    def find(cls, network: Network) -> "PictureInput | None":
        inputs = [(name, spec) for name, spec in network.specs.items() if name != MASK]
        if not network.notes or len(inputs) != 1 or len(shape := inputs[0][1].shape or ()) != 4:
            return None
        # Some exporters leave even the channels free.
        is_nchw = shape[1] in (1, 3) or (shape[3] not in (1, 3) and shape[1] is None and not network.notes.is_tflite)
        if is_nchw and not (network.notes.is_tflite and shape[3] in (1, 3)):
            return cls(*inputs[0], DataLayout.NCHW, shape[1] or 3, shape[2], shape[3])
        return cls(*inputs[0], DataLayout.NHWC, shape[3], shape[1], shape[2]) if shape[3] in (1, 3) else None

    @classmethod
    def of(cls, network: Network) -> "PictureInput":
        if not (picture := cls.find(network)):
            raise UnsupportedError(
                "expected an ONNX or TFLite model with one input, of rank 4 and 1 or 3 channels", "model"
            )
        if (items := (picture.spec.shape or [None])[0]) not in (1, None):
            raise UnsupportedError(f"it takes a batch of {items}; export it with a batch of 1")
        return picture

    @property
    def is_free(self) -> bool:
        return None in (self.height, self.width)

    @property
    def dtype(self) -> np.dtype:
        return (self.spec.data_type or DataType.F32).dtype

    def descriptor(self, stated: dict[str, Any]) -> PreprocessDescriptor:
        """`stated`, with all that follows from the model."""
        fields = {"format": Format.U8 if self.channels == 1 else Format.RGB888, "layout": self.layout} | stated
        if self.channels == 3:  # As video is. For grey, it would change the output's range too.
            fields.setdefault("color_range", "LIMITED")
        for side, size in ("height", self.height), ("width", self.width):
            if size and fields.setdefault(side, size) != size:
                raise InvalidRequestError(f"the model takes {size}, got {fields[side]}", f"preprocess.{side}")
            if side not in fields:
                raise InvalidRequestError("the model takes any size, so this must be stated", f"preprocess.{side}")
        storage: dict[str, Any] = {
            "data_type": self.spec.data_type or DataType.F32,
            "quantization": self.spec.quantization,
        }
        is_unscaled = not stated.keys() & {"mean", "stddev"}
        if self.dtype.itemsize == 1 and (is_unscaled or (not self.spec.quantization and stated.get("stddev") == 255)):
            # Bytes then span the pixels' own range, whatever real values they stand for.
            storage = {"data_type": DataType.of(self.dtype), "mean": 128 * (self.dtype.kind == "i"), "stddev": 1}
        return PreprocessDescriptor.parse(fields | storage | {"gives_size": True}, "preprocess")
