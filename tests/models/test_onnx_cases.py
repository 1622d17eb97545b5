"""ONNX's own cases, of all that use only the operators and data types that opserve has. None may be wrong."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

from engine.importers.onnx import converts, reader  # noqa: F401 (the reader declares them)
from schemas import DataType, OpserveError

pytestmark = pytest.mark.slow

OPERATORS = {*converts, "Constant", "If"}
TYPES = {onnx.helper.np_dtype_to_tensor_dtype(data_type.dtype) for data_type in DataType}


def uses_only_ours(graph):
    branches = [entry.g for node in graph.node for entry in node.attribute if entry.type == entry.GRAPH]
    return (
        {node.op_type for node in graph.node} <= OPERATORS
        and {end.type.tensor_type.elem_type for end in (*graph.input, *graph.output)} <= TYPES
        and all(map(uses_only_ours, branches))
    )


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        # An expanded case is another one again, spelt in other operators.
        return [
            case
            for case in collect_testcases(None)
            if "_expanded" not in case.name and uses_only_ours(case.model.graph)
        ]


def as_array(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else np.asarray(given)


def test_each_case_passes_unless_it_is_listed_as_refused(engine, cases, tmp_path):
    refused = set()
    for case in cases:
        onnx.save(case.model, path := tmp_path / f"{case.name}.onnx")
        given, expected = case.data_sets[0]
        try:
            model = engine.load(path)
            outputs = model.run(dict(zip(model.inputs, map(as_array, given), strict=True)))
        except OpserveError:
            refused.add(case.name)
            continue
        for y, want in zip(outputs.values(), map(as_array, expected), strict=True):
            # The cases' own 1e-7 is under one rounding of the terms that sum to a small result.
            np.testing.assert_allclose(y.array, want, case.rtol, 1e-6, err_msg=case.name, strict=True)

    listed = Path(__file__).with_name("refused_onnx_cases.txt").read_text("utf-8")
    assert refused == set(re.findall(r"^test_\S+", listed, re.MULTILINE))
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text("utf-8")
    assert f"passes {len(cases) - len(refused):,} of the {len(cases):,}" in manual
