"""The work to count. Run on aarch64, it does the rows that its arguments name between the counter's marks."""

import ctypes
import sys
from typing import Any, NamedTuple

PLANES, PIXELS, BATCH = (1, 64, 128, 128), (1, 128, 128, 64), (4, 64, 64, 64)
SCALE = {"quantization": {"scale": 0.02, "offset": 128}}
BLOCKS = {"block_shape": [2, 2]}


class Row(NamedTuple):
    """The first word of its name is the operator. Inputs after the first are constants."""

    inputs: dict[str, dict[str, Any]]
    descriptor: dict[str, Any]


def tensor(data_type: str, shape: tuple[int, ...], **fields: Any) -> dict[str, Any]:
    return {"data_type": data_type, "shape": shape, **fields}


def row(x: dict[str, Any], **descriptor: Any) -> Row:
    return Row({"input": x}, descriptor)


ROWS = {
    "instance_normalization F32 NCHW": row(tensor("F32", PLANES)),
    "instance_normalization F32 NHWC": row(tensor("F32", PIXELS, layout="NHWC")),
    "mean_stddev U8": row(tensor("U8", (1080, 1920))),
    "dequantize QASYMM8": row(tensor("QASYMM8", PLANES, **SCALE)),
    "quantize QASYMM8": row(tensor("F32", PLANES), **SCALE),
    "batch_to_space_nd F32 NCHW": row(tensor("F32", BATCH), **BLOCKS),
    "batch_to_space_nd F32 NHWC": row(tensor("F32", BATCH, layout="NHWC"), **BLOCKS),
    "space_to_batch_nd F32 NCHW": row(tensor("F32", PLANES), **BLOCKS),
    "space_to_batch_nd F32 NHWC": row(tensor("F32", PIXELS, layout="NHWC"), **BLOCKS),
}


def main() -> None:
    from engine import Engine
    from schemas import TensorInfo
    from service.bench import random_tensor

    engine, mark = Engine("cpu", threads=1), ctypes.CDLL(None).close
    for name in sys.argv[1:]:
        first, *others = ((key, random_tensor(TensorInfo.parse(x))) for key, x in ROWS[name].inputs.items())
        inputs = dict([first])
        plan = engine.configure(name.split()[0], inputs, ROWS[name].descriptor, constants=dict(others))
        plan.run(inputs)
        mark(-1001)
        plan.run(inputs)
        mark(-1002)


if __name__ == "__main__":
    main()
