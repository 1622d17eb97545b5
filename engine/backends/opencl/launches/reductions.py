from engine.backends.opencl.arguments import type_code
from engine.backends.opencl.programs import Kernel
from engine.backends.opencl.recording import Argument, Recording, divisor, record
from engine.primitives import Along, Reduce, Softmax
from schemas import DataType, ReductionOperation

# With this many lines, neighbouring items had better read neighbouring lines than share one.
_ENOUGH_LINES = 4096


@record.register
def record_reduce(primitive: Reduce, recording: Recording) -> None:
    exact = primitive.target.info.data_type is not DataType.F32
    kernel = recording.kernel("reductions", "reduce_exactly" if exact else "reduce_floats")
    items, along = _lines(primitive.along, kernel)
    operation = list(ReductionOperation).index(primitive.operation)
    recording.spread(kernel, items, *primitive.values, operation, *along, *[type_code(primitive.source)] * exact)


@record.register
def record_softmax(primitive: Softmax, recording: Recording) -> None:
    kernel = recording.kernel("reductions", "softmax")
    items, along = _lines(primitive.along, kernel)
    recording.spread(kernel, items, *primitive.values, primitive.beta, *along)


def _lines(along: Along, kernel: Kernel) -> tuple[int, list[Argument]]:
    """The number of items, and the arguments of ALONG."""
    lines = along.outer * along.inner
    alone = along.inner > 1 and lines >= _ENOUGH_LINES
    lanes = 1 if alone else min(kernel.group, 1 << (along.length // 16).bit_length())
    return lines * lanes, [lines, along.length, divisor(along.inner), lanes]
