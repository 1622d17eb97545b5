"""Holds every back end and instruction set to the reference."""

import os
from functools import cache
from unittest.mock import patch

import numpy as np

from engine import Engine
from engine.backends.cpu.backend import instruction_sets
from engine.backends.cpu.cores import CoreTypes
from engine.numerics.affine import Affine
from engine.operators.common.results import exact_values
from engine.operators.registry import ALL_OPERATORS
from schemas import Records, Tensor
from schemas.data_type import QUANTIZED
from tests.kernels.rounding import (
    RECORD_ERROR,
    REFERENCE,
    ROUNDING_ERROR,
    SAME_EVERYWHERE,
    has_zeros_of_either_sign,
    period,
)

# TEST_TARGETS names what must be there: a target that is missing then fails, and is not passed over.
# After a set's name, /little takes the loops for cores that run in order, and /mixed does so on every other core.
TARGETS = os.environ.get("TEST_TARGETS", "").split() or [
    *[f"{isa}/little" for isa in instruction_sets() if isa.startswith("neon")],
    *instruction_sets(),
    *["opencl"] * Engine().backends()[1].available,
]


@cache
def engine_for(target, threads=3):
    if target == "reference":
        return REFERENCE
    if target == "opencl":
        engine = Engine("opencl", threads)
        assert engine.backends()[1].available, engine.backends()[1].reason
        return engine
    (isa, _, cores), cpus = target.partition("/"), tuple(sorted(os.sched_getaffinity(0)))
    types = {"": CoreTypes(), "little": CoreTypes(cpus, has_big=False), "mixed": CoreTypes(cpus[::2])}[cores]
    with patch("engine.backends.cpu.backend.core_types", return_value=types):
        engine = Engine("cpu", threads, isa=isa)
    assert engine.backends()[0].device == isa, f"this CPU cannot run {isa}"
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
    expected = REFERENCE.run(ALL_OPERATORS[operator], inputs, descriptor)
    texts = {name: y for name, y in expected.items() if isinstance(y, str)}
    lists = {name: y for name, y in expected.items() if isinstance(y, Records)}
    tensors = {name: y for name, y in expected.items() if isinstance(y, Tensor)}
    errors = {name: allowed_error(operator, inputs, descriptor, name, y) for name, y in tensors.items()}
    held = []  # A freed output would be the next target's memory, and hide an element that it fails to write.
    for target in targets:
        outputs = engine_for(target).run(ALL_OPERATORS[operator], inputs, descriptor)
        assert outputs.keys() == expected.keys()
        assert {name: outputs.pop(name) for name in texts} == texts
        for name, records in lists.items():
            assert_same_records(outputs.pop(name), records, RECORD_ERROR.get(operator, {}), f"{name} on {target}")
        held.append(outputs)
        for name, y in outputs.items():
            assert y.info == expected[name].info
            got, want = y.array, expected[name].array
            if turn := period(operator, descriptor or {}):
                assert got.max() < turn
                got = got + turn * np.round((want.astype(int) - got) / turn)
            if has_zeros_of_either_sign(operator, descriptor):
                got, want = got + 0, want + 0  # Adding 0 turns −0 into 0.
            assert_agrees(got, want, errors[name], f"{name} on {target}")
            if operator in SAME_EVERYWHERE and "boxes" not in inputs:  # Those are blended in floats.
                assert_agrees(y.array, held[0][name].array, None, f"{name} on {target} and on {targets[0]}")
        assert [x.storage.tobytes() for x in inputs.values()] == before, f"{target} changed an input"
    for outputs in held:
        for y in outputs.values():
            y.storage.reshape(-1).view(np.uint8)[:] = 0xA5
    return expected


def assert_same_records(got, want, errors, what):
    assert (len(got), list(got.columns)) == (len(want), list(want.columns)), what
    if "score" in errors:  # Scores that are nearly equal may change places.
        assert (np.diff(got.columns["score"]) <= 0).all()
        got, want = (
            records[np.lexsort([records.columns[name] for name in ("score", "x", "y", "width", "height")])]
            for records in (got, want)
        )
    for name, column in want.columns.items():
        assert_agrees(got.columns[name], column, errors.get(name), f"{name} of {what}")


def assert_agrees(got, want, error, what):
    """With no `error`, the bytes must be equal, but for the sign and payload of NaN."""
    if want.dtype.kind != "f" and error is None:
        np.testing.assert_array_equal(got, want, what, strict=True)
        return
    with np.errstate(all="ignore"):
        same = np.isnan(got) & np.isnan(want)
        if error is None:
            same |= (got == want) & (np.signbit(got) == np.signbit(want))
        else:
            last_place = np.abs(np.spacing(want).astype(np.float64)) if want.dtype.kind == "f" else 0
            same |= (got == want) | (
                np.abs(got.astype(np.float64) - want) <= np.nan_to_num(error, posinf=0) + last_place
            )
    assert same.all(), f"{what}: got {got[~same][:5]}, want {want[~same][:5]}, at {np.argwhere(~same)[:5].tolist()}"


def allowed_error(operator, inputs, descriptor, name, want):
    """In stored values."""
    if operator not in ROUNDING_ERROR:
        return None
    with np.errstate(all="ignore"):
        error = ROUNDING_ERROR[operator](inputs, descriptor or {}, name, exact_values(want))
        if error is None or want.data_type not in QUANTIZED:
            return error
        # One step, and QS32's steps may be finer than F32's.
        return (
            1
            + (np.nan_to_num(error, posinf=0) + 2e-7 * np.abs(exact_values(want)))
            / Affine.of(want.info).broadcastable()[0]
        )
