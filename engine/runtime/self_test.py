"""Requests that reach every operator's kernels, and whether a back end answers them as another does."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from engine.graph.tracing import trace_operator
from engine.program.operator import Operator
from engine.runtime.agreement import TOLERANCE, difference, values_of
from engine.runtime.engine import Engine
from engine.runtime.plan import as_tensor
from engine.runtime.samples import random_inputs
from schemas import OpserveError, Tensor, UnsupportedError
from schemas.options import BackendName, Precision


class Request(NamedTuple):
    name: str
    inputs: Mapping[str, Tensor]
    descriptor: Mapping[str, Any] | None
    judge: BackendName
    precision: Precision = Precision.F32


class Verdict(NamedTuple):
    word: str
    """ok, unsupported, FAILED or WRONG."""
    detail: str = ""

    @property
    def is_fault(self) -> bool:
        return self.word.isupper()


def check_operator(engine: Engine, operator: Operator[Any], backend: BackendName) -> Verdict:
    """The worst verdict on its requests."""
    verdicts = [
        _verdict(engine, operator, request, backend) for request in requests(operator) if request.judge is not backend
    ]
    return max(verdicts, key=lambda verdict: (verdict.is_fault, bool(verdict.detail)))


def requests(operator: Operator[Any]) -> Iterator[Request]:
    """Its example, for the reference to judge, and then work of a real size, which is too slow for that."""
    example = {name: _tensor(operator, name, given) for name, given in operator.example["inputs"].items()}
    yield Request("its example", example, operator.example.get("descriptor"), BackendName.REFERENCE)
    for workload in operator.workloads:
        varying, weights = random_inputs(operator, workload)
        shape = "×".join(map(str, workload[0]["shape"]))
        yield Request(f"{workload[0]['data_type']} {shape}", varying | weights, workload[1], BackendName.CPU)
    if operator.name == "convolution":
        yield from _convolutions()


def _convolutions() -> Iterator[Request]:
    """Dense and depthwise, in each arithmetic, since every one has kernels of its own."""
    rng, same = np.random.default_rng(0), {"pad_x": 1, "pad_y": 1}
    for kind, groups in ("dense", 1), ("depthwise", 32):
        x, w = (rng.integers(-100, 100, shape) for shape in ((1, 9, 11, 32), (32, 3, 3, 32 // groups)))
        descriptor = {"pad_stride_info": same, "groups": groups}
        floats = {"input": Tensor(np.float32(x / 100), layout="NHWC"), "weights": Tensor(np.float32(w / 100))}
        for precision in Precision:
            yield Request(f"{kind} {precision}", floats, descriptor, BackendName.REFERENCE, precision)
        for data_type, dtype, offset in ("QASYMM8", np.uint8, 120), ("QASYMM8_SIGNED", np.int8, 0):
            form: dict[str, Any] = {"data_type": data_type, "quantization": {"scale": 0.01, "offset": offset}}
            inputs = {
                "input": Tensor((x + offset).astype(dtype), layout="NHWC", **form),
                "weights": Tensor((w + offset).astype(dtype), **form),
            }
            stored = descriptor | {"output_quantization": {"scale": 0.1, "offset": offset}}
            yield Request(f"{kind} {data_type}", inputs, stored, BackendName.REFERENCE)


def _tensor(operator: Operator[Any], name: str, given: Any) -> Tensor:
    if isinstance(given, dict):
        return Tensor(given["data"], **{field: value for field, value in given.items() if field != "data"})
    return as_tensor(name, given, operator.records.get(name))


def _verdict(engine: Engine, operator: Operator[Any], request: Request, backend: BackendName) -> Verdict:
    try:
        got = engine.run(operator, request.inputs, request.descriptor, backend=backend, precision=request.precision)
    except UnsupportedError as error:
        return Verdict("unsupported", f"{request.name}: {error.detail}")
    except OpserveError as error:
        return Verdict("FAILED", f"{request.name}: {error.detail}")
    want = engine.run(operator, request.inputs, request.descriptor, backend=request.judge, precision=Precision.F32)
    infos = {name: x.info for name, x in request.inputs.items()}
    node = trace_operator(operator, operator.read_descriptor(request.descriptor), infos, {}).program.nodes[0]
    for name, y in want.items():
        values, by_reference = (values_of(got[name]), values_of(y)), request.judge is BackendName.REFERENCE
        share, greatest = difference(node._replace(precision=got.precision), *values, TOLERANCE, by_reference)
        if share:
            return Verdict(
                "WRONG", f"{request.name}: {share:.1%} of {name} differs from {request.judge}, by up to {greatest:.3g}"
            )
    return Verdict("ok")
