"""Reads the conformance cases, and judges an answer by them. tests/cases/README.md gives the format."""

import base64
import json
from pathlib import Path

import numpy as np

from schemas import DataType, Tensor

CASES = [
    json.loads(line)
    for file in sorted((Path(__file__).parent / "cases").glob("*.jsonl"))
    for line in file.read_text().splitlines()
]


def case_id(case):
    return f"{case['operator']}-{case['name']}"


def metadata(tensor):
    if not isinstance(tensor, dict):
        return tensor if isinstance(tensor, list) else None
    fields = {name: value for name, value in tensor.items() if name not in ("data", "base64")}
    return fields if "shape" in fields else fields | {"shape": np.shape(tensor["data"])}


def stored_values(tensor):
    dtype = DataType(tensor["data_type"]).dtype
    if "base64" in tensor:
        return np.frombuffer(base64.b64decode(tensor["base64"]), dtype)
    return np.array(tensor["data"], object).astype(dtype).ravel()


def to_tensor(tensor):
    """Records and text stay as they are."""
    return Tensor(stored_values(tensor), **metadata(tensor)) if isinstance(tensor, dict) else tensor


def assert_meets(case, outputs):
    """`outputs` holds Tensors by name."""
    tolerance = case.get("tolerance", {})
    for name, expected in case["expect"]["outputs"].items():
        if isinstance(expected, str):
            assert outputs[name] == expected
            continue
        if isinstance(expected, list):
            assert_lists(list(outputs[name]), expected, tolerance)
            continue
        described = outputs[name].info.to_json()
        assert {field: described.get(field) for field in metadata(expected)} == metadata(expected)
        got, want = outputs[name].array.ravel(), stored_values(expected)
        if period := tolerance.get("period"):
            got = got + period * np.round((want.astype(int) - got) / period)
        if want.dtype.kind == "f":
            got, want = got.astype(np.float64), want.astype(np.float64)
        if tolerance.get("abs") or tolerance.get("rel"):
            np.testing.assert_allclose(got, want, rtol=tolerance.get("rel", 0), atol=tolerance.get("abs", 0))
        else:
            np.testing.assert_array_equal(got, want)


def assert_lists(got, want, tolerance):
    def agrees(record, expected):
        allowed = {name: tolerance.get("abs", 0) + tolerance.get("rel", 0) * abs(x) for name, x in expected.items()}
        return all(abs(record[name] - x) <= allowed[name] for name, x in expected.items())

    assert len(got) == len(want)
    for expected in want:
        partner = next(
            (record for record in (got[:1] if tolerance.get("ordered") else got) if agrees(record, expected)), None
        )
        assert partner, f"nothing agrees with {expected}; next is {got[0]}"
        got.remove(partner)
