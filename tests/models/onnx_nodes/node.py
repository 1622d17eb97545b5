"""A model of one ONNX node, and the inputs and types that many such models share."""

from dataclasses import dataclass, field, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.models.making import noise

F16, F32 = np.float16, np.float32
S8, U8, S16, S32, U32, S64 = np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64
LEAST, MOST = -(2**31), 2**31 - 1


@dataclass(frozen=True)
class Node:
    """An input of F64 stands for the type under test. The first `fed` inputs come with the request."""

    op: str
    inputs: tuple
    attributes: dict = field(default_factory=dict)
    opsets: tuple = (13, 21)
    types: tuple = (F32, F16)
    """Those that must run."""
    count: int = 1
    fed: int = 1

    def typed(self, dtype):
        def convert(x):
            if np.dtype(dtype).kind in "iu":
                return np.asarray(np.rint(np.nan_to_num(x, posinf=0, neginf=0) * 20).astype(S64).astype(dtype))
            return x.astype(dtype)

        return replace(self, inputs=tuple(x if x is None or x.dtype != float else convert(x) for x in self.inputs))

    @property
    def feed(self):
        return {f"x{n}": x for n, x in enumerate(self.inputs[: self.fed]) if x is not None}

    def save(self, path, opset):
        names = ["" if x is None else f"x{n}" for n, x in enumerate(self.inputs)]
        outputs, (domain, _, op) = [f"y{n}" for n in range(self.count)], self.op.rpartition(".")
        graph = helper.make_graph(
            [helper.make_node(op, names, outputs, domain=domain, **self.attributes)],
            "test",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
                for name, x in self.feed.items()
            ],
            list(map(helper.make_empty_tensor_value_info, outputs)),
            [
                numpy_helper.from_array(x, name)
                for name, x in list(zip(names, self.inputs, strict=True))[self.fed :]
                if name
            ],
        )
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path


def node(op, *inputs, **keywords):
    own = {name: keywords.pop(name) for name in ("opsets", "types", "count", "fed") if name in keywords}
    return Node(op, tuple(None if x is None else np.asarray(x) for x in inputs), keywords, **own)


def folded(op, *inputs, types=(F32, S64), **keywords):
    return node(op, *inputs, types=types, fed=0, **keywords)


def real(*shape, seed=0):
    return noise(*shape, seed=seed).astype(float)


def stored(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


X, MAPS, ROW = real(2, 3, 5), real(2, 4, 5, 7), real(5)
WIDE = np.array([-6e4, -300, -17, -3, -0.5, -1e-4, 0, 1e-4, 0.5, 3, 17, 300, 6e4])
TWELVES = np.full((2, 512), 12.0)
LARGE = np.array([[4e4, 5e4, 6e4], [4e4, 5e4, -6e4]])
MOVED = F32, F16, U8, S32, S64
COUNTED = F32, F16, S32
WHOLE = S32, S64
