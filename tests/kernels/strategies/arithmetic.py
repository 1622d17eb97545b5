import numpy as np
from hypothesis import strategies as st

from schemas import ActivationFunction, ConvertPolicy, DataType, ElementwiseOperation, ReductionOperation, Tensor
from schemas.data_type import FLOATS, INTEGERS, QUANTIZED, REAL
from tests.kernels.strategies.tensors import (
    arrays,
    generators,
    layouts,
    lengths,
    moderate,
    outputs,
    real_types,
    shapes,
    tensors,
)

numbers = st.floats(-4, 4, width=16)
activations = st.fixed_dictionaries(
    {"function": st.sampled_from(ActivationFunction)}, optional={"a": numbers, "b": numbers}
)


@st.composite
def axes_of(draw, shape):
    return draw(st.integers(-len(shape), len(shape) - 1))


@st.composite
def activation(draw):
    x = draw(moderate(draw(real_types), draw(shapes(range(4)))))
    return {"input": x}, draw(activations) | draw(outputs(x))


@st.composite
def elementwise(draw):
    shape, operation = draw(shapes(range(5))), draw(st.sampled_from(ElementwiseOperation))
    integers = operation not in ("DIV", "POWER") and draw(st.booleans())
    data_type = draw(st.sampled_from(INTEGERS)) if integers else draw(real_types)
    inputs = {}
    for name in "ab":
        own = [draw(st.sampled_from([size, size, 1])) for size in shape][draw(st.sampled_from([0, 0, 0, 1, 9])) :]
        inputs[name] = draw(tensors([data_type], tuple(own), []) if integers else moderate(data_type, tuple(own), []))
    if operation == "POWER" and data_type in FLOATS and draw(st.booleans()):
        inputs["b"] = Tensor(np.rint(inputs["b"].array).clip(-5, 5))
    policy = {"convert_policy": draw(st.sampled_from(ConvertPolicy))}
    return inputs, {"operation": operation} | (policy if integers else draw(outputs(inputs["a"])))


@st.composite
def batch_normalization(draw):
    shape, layout, rng = draw(shapes([2, 3, 4, 5])), draw(layouts), draw(generators)
    inputs = {"input": draw(moderate(draw(real_types), shape, layout=layout))}
    for name in "mean", "variance", *sorted(draw(st.sets(st.sampled_from(["gamma", "beta"])))):
        values = rng.uniform(0.1 if name == "variance" else -2, 2, shape[-1 if layout == "NHWC" else 1])
        inputs[name] = Tensor(values, data_type=draw(st.sampled_from(FLOATS)))
    fields = {"epsilon": st.sampled_from([0, 0.5]), "activation": smooth_activations}
    return inputs, draw(st.fixed_dictionaries({}, optional=fields)) | draw(outputs(inputs["input"]))


# Those whose slope is at most 2, so that they pass on an error in their argument without making much more of it.
smooth_activations = st.fixed_dictionaries(
    {"function": st.sampled_from([f for f in ActivationFunction if f not in ("SQRT", "SQUARE", "EXP", "LOG")])},
    optional={"a": st.sampled_from([0.25, 1.25]), "b": st.sampled_from([-0.5, 0.75])},
)


@st.composite
def cast(draw):
    x = draw(tensors(list(DataType), draw(shapes(range(3)))))
    if x.data_type in (DataType.F32, DataType.F64) and draw(st.booleans()):
        # Every exponent, and values on either side of a tie in a narrower type.
        rng = draw(generators)
        digits = rng.integers(-4096, 4096, x.shape) + rng.choice([0, 2.0**-30, -(2.0**-30), 2.0**-13], x.shape)
        x = Tensor(np.ldexp(digits, rng.integers(-40, 60, x.shape)), data_type=x.data_type)
    target = draw(st.sampled_from([t for t in DataType if t not in QUANTIZED]))
    return {"input": x}, {"data_type": target, "convert_policy": draw(st.sampled_from(ConvertPolicy))}


@st.composite
def reduce(draw):
    shape, operation = draw(shapes([1, 2, 3, 4])), draw(st.sampled_from(ReductionOperation))
    most = 1 if operation.startswith("ARG") else None
    axes = draw(st.lists(axes_of(shape), min_size=1, max_size=most, unique_by=lambda axis: axis % len(shape)))
    x = draw(tensors(INTEGERS, shape) | moderate(draw(real_types), shape, []) | moderate(DataType.F32, shape))
    descriptor = {"operation": operation, "axes": axes, "keep_dims": draw(st.booleans())}
    return {"input": x}, descriptor | ({} if most or x.data_type in INTEGERS else draw(outputs(x)))


@st.composite
def along_one_axis(draw, fields):
    shape = draw(shapes([1, 2, 3, 4]))
    x = draw(moderate(draw(real_types), shape))
    return {"input": x}, draw(st.fixed_dictionaries({}, optional={"axis": axes_of(shape)} | fields)) | draw(outputs(x))


@st.composite
def top_k(draw):
    shape = draw(shapes([1, 2, 3]))
    axis = draw(axes_of(shape))
    k = draw(st.integers(1, min(shape[axis], draw(st.sampled_from([3, 1000])))))
    return {"input": draw(tensors(REAL + INTEGERS, shape, []))}, {"k": k, "axis": axis}


@st.composite
def non_max_suppression(draw):
    count, rng = draw(st.just(0) | lengths), draw(generators)
    corners = rng.integers(0, draw(st.sampled_from([10, 100])), (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(-1, 20, (count, 2))]).astype(np.float32)
    boxes.flat[: draw(st.integers(0, 1))] = np.nan
    inputs = {
        "boxes": Tensor(boxes, data_type=draw(st.sampled_from(FLOATS))),
        "scores": draw(arrays(DataType.F32, (count,)) | st.just(rng.integers(0, 4, count).astype(np.float16))),
    }
    if draw(st.booleans()):
        inputs["classes"] = rng.integers(0, 3, count, np.int32)
    return inputs, {
        "iou_threshold": draw(st.sampled_from([0, 0.25, 1 / 3, 0.5, 1])),
        "score_threshold": draw(st.sampled_from([-1000, 0, 1])),
        "max_output_size": draw(st.sampled_from([0, 1, 20, 1000])),
    }


REQUESTS = {
    "activation": activation(),
    "elementwise": elementwise(),
    "batch_normalization": batch_normalization(),
    "cast": cast(),
    "reduce": reduce(),
    "softmax": along_one_axis({"beta": numbers}),
    "l2_normalize": along_one_axis({"epsilon": st.sampled_from([1e-6, 4])}),
    "top_k": top_k(),
    "non_max_suppression": non_max_suppression(),
}
