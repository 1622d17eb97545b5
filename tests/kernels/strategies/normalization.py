from hypothesis import strategies as st

from schemas import DataType, NormType, Tensor
from schemas.data_type import FLOATS
from tests.kernels.strategies.fields import along_one_axis, axes_of, map_sizes, smooth_activations
from tests.kernels.strategies.tensors import (
    generators,
    layouts,
    map_shape,
    moderate,
    normal,
    outputs,
    real_types,
    shapes,
    tensors,
)


@st.composite
def batch_normalization(draw):
    shape, layout, rng = draw(shapes([2, 3, 4, 5])), draw(layouts), draw(generators)
    inputs = {"input": draw(moderate(draw(real_types), shape, layout=layout))}
    for name in "mean", "variance", *sorted(draw(st.sets(st.sampled_from(["gamma", "beta"])))):
        values = rng.uniform(0.1 if name == "variance" else -2, 2, shape[-1 if layout == "NHWC" else 1])
        inputs[name] = Tensor(values, data_type=draw(st.sampled_from(FLOATS)))
    fields = {"epsilon": st.sampled_from([0, 0.5]), "activation": smooth_activations}
    return inputs, draw(st.fixed_dictionaries({}, optional=fields)) | draw(outputs(inputs["input"]))


@st.composite
def instance_normalization(draw):
    shape, layout = draw(shapes([3, 4, 5])), draw(layouts)
    inputs = {"input": draw(tensors(FLOATS, shape, layout=layout))}
    for name in draw(st.sets(st.sampled_from(["gamma", "beta"]))):
        values = draw(generators).normal(size=shape[-1 if layout == "NHWC" else 1])
        inputs[name] = Tensor(values, data_type=draw(st.sampled_from(FLOATS)))
    fields = {
        "gamma": st.floats(-4, 4, width=16),
        "beta": st.floats(-4, 4, width=16),
        "epsilon": st.sampled_from([1e-5, 0.5]),
        "use_mixed_precision": st.booleans(),
    }
    return inputs, draw(st.fixed_dictionaries({}, optional=fields))


@st.composite
def normalization(draw):
    layout = draw(layouts)
    x = draw(moderate(draw(real_types), map_shape(layout, *draw(map_sizes())), layout=layout))
    fields = {
        "norm_size": st.sampled_from([1, 3, 7, 1001]),
        "alpha": st.sampled_from([0.01, 1]),
        "beta": st.sampled_from([0.75, 1, -0.25]),
        "kappa": st.just(2),
        "is_scaled": st.booleans(),
    }
    return {"input": x}, draw(st.fixed_dictionaries({"type": st.sampled_from(NormType)}, optional=fields)) | draw(
        outputs(x)
    )


@st.composite
def layer_normalization(draw):
    shape = draw(shapes([1, 2, 3]))
    axis, data_type = draw(axes_of(shape)), draw(st.sampled_from([DataType.F32, DataType.F32, DataType.F16]))
    inputs = {"input": draw(tensors([data_type], shape))}
    for name in draw(st.sampled_from([(), ("gamma",), ("gamma", "beta")])):
        inputs[name] = draw(normal(draw(st.sampled_from([shape[axis:], shape[-1:], ()]))))
    return inputs, {"axis": axis, "epsilon": draw(st.sampled_from([1e-12, 1e-5])), "subtract_mean": draw(st.booleans())}


REQUESTS = {
    "batch_normalization": batch_normalization(),
    "l2_normalize": along_one_axis({"epsilon": st.sampled_from([1e-6, 4])}),
    "instance_normalization": instance_normalization(),
    "normalization": normalization(),
    "layer_normalization": layer_normalization(),
}
