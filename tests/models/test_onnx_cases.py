"""ONNX's own cases, for every operator that opserve reads. Each gives its answer or is refused; none is wrong."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

from engine.importers.onnx import converts, reader  # noqa: F401 (the reader declares them)
from schemas import OpserveError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        # An expanded case is another one again, spelt in other operators.
        every = [case for case in collect_testcases(None) if "_expanded" not in case.name]
    return [case for case in every if {node.op_type for node in case.model.graph.node} <= {*converts, "Constant"}]


def as_array(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else np.asarray(given)


def test_cases(engine, cases, tmp_path):
    passed = []
    for case in cases:
        onnx.save(case.model, path := tmp_path / f"{case.name}.onnx")
        given, expected = case.data_sets[0]
        try:
            model = engine.load(path)
            outputs = model.run(dict(zip(model.inputs, map(as_array, given), strict=True)))
        except OpserveError:
            continue
        for y, want in zip(outputs.values(), map(as_array, expected), strict=True):
            # The cases' own 1e-7 is under one rounding of the terms that sum to a small result.
            np.testing.assert_allclose(y.array, want, case.rtol, 1e-6, err_msg=case.name, strict=True)
        passed.append(case)

    def operators(some):
        return {node.op_type for case in some for node in case.model.graph.node}

    assert operators(passed) == operators(cases)
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
    assert (len(passed), len(cases)) == tuple(map(int, re.search(r"passes (\d+) of the (\d+)", manual).groups()))
