"""Holds every back end and instruction set to the reference."""

import os
from functools import cache

import numpy as np

from engine import Engine
from engine.cpu.backend import instruction_sets
from engine.operators.quantization import real_values
from schemas import DataLayout, DataType, Tensor

# TEST_TARGETS names what must be there: a target that is missing then fails, and is not passed over.
TARGETS = os.environ.get("TEST_TARGETS", "").split() or [
    *instruction_sets(),
    *["opencl"] * Engine().backends()[1].available,
]
REFERENCE = Engine("reference", threads=1)


@cache
def engine_for(target, threads=3):
    if target == "reference":
        return REFERENCE
    if target == "opencl":
        engine = Engine("opencl", threads)
        assert engine.backends()[1].available, engine.backends()[1].reason
        return engine
    engine = Engine("cpu", threads, isa=target)
    assert engine.backends()[0].device == target, f"this CPU cannot run {target}"
    return engine


def misaligned(tensor, offset):
    """A copy that starts `offset` bytes into its allocation and ends with it, where a sanitizer sees any overrun."""
    memory = np.empty(offset + tensor.info.nbytes, np.uint8)[offset:]
    memory[:] = tensor.storage.reshape(-1).view(np.uint8)
    return Tensor.wrap(tensor.info, memory.view(tensor.data_type.dtype))


def check(operator, inputs, descriptor=None, *, offset=0, targets=TARGETS):
    """Runs a request on each target. Returns the reference's outputs."""
    inputs = {name: misaligned(x if isinstance(x, Tensor) else Tensor(x), offset) for name, x in inputs.items()}
    before = [x.storage.tobytes() for x in inputs.values()]
    expected = REFERENCE.run(operator, inputs, descriptor)
    held = []  # A freed output would be the next target's memory, and hide an element that it fails to write.
    for target in targets:
        outputs = engine_for(target).run(operator, inputs, descriptor)
        held.append(outputs)
        assert {name: y.info for name, y in outputs.items()} == {name: y.info for name, y in expected.items()}
        for name, want in expected.items():
            error = (
                ROUNDING_ERROR[operator](inputs, descriptor or {}, name, want) if operator in ROUNDING_ERROR else None
            )
            assert_agrees(outputs[name].array, want.array, error, f"{name} on {target}")
        assert [x.storage.tobytes() for x in inputs.values()] == before, f"{target} changed an input"
    for outputs in held:
        for y in outputs.values():
            y.storage.reshape(-1).view(np.uint8)[:] = 0xA5
    return expected


def assert_agrees(got, want, error, what):
    """With no `error`, the bytes must be equal, but for the sign and payload of NaN."""
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, what, strict=True)
        return
    with np.errstate(all="ignore"):
        same = np.isnan(got) & np.isnan(want)
        if error is None:
            same |= (got == want) & (np.signbit(got) == np.signbit(want))
        else:
            last_place = np.abs(np.spacing(want).astype(np.float64))
            same |= (got == want) | (np.abs(got.astype(np.float64) - want) <= error + last_place)
    assert same.all(), f"{what}: got {got[~same][:5]}, want {want[~same][:5]}, at {np.argwhere(~same)[:5].tolist()}"


def instance_normalization_error(inputs, descriptor, name, want):
    """A few F32 roundings of each term. It does not grow with the mean."""
    x = inputs["input"]
    shape = (-1,) if x.layout is DataLayout.NHWC else (-1,) + (1,) * (len(x.shape) - 2)
    gamma, beta = (
        np.abs(
            inputs[name].array.astype(np.float64).reshape(shape) if name in inputs else descriptor.get(name, default)
        )
        for name, default in (("gamma", 1), ("beta", 0))
    )
    return 3e-6 * (np.abs(want.array.astype(np.float64)) + gamma + beta)


def mean_stddev_error(inputs, descriptor, name, want):
    """A few F32 roundings of the spread, and of the values where a channel's scale rounds them first."""
    if want.data_type is DataType.U64:
        return None
    x = inputs["input"]
    spread = REFERENCE.run("mean_stddev", inputs, descriptor | {"stddev": True})["stddev"].array.astype(np.float64)
    if x.info.quantization_axis is not None:
        spread = spread + 0.1 * np.abs(real_values(x)).max()
    return 1e-6 * np.nan_to_num(spread, posinf=0)


# Operators that are not listed must give the reference's bytes.
ROUNDING_ERROR = {"instance_normalization": instance_normalization_error, "mean_stddev": mean_stddev_error}
