from tests.service.running import assert_refused, framed

TENSOR = {"data_type": "QASYMM8", "shape": [2], "quantization": {"scale": 0.5}}


def dequantize(http, **tensor):
    return http.post("/v1/ops/dequantize", json={"inputs": {"input": tensor}})


def test_keep_use_fetch_drop_and_keep_again(http):
    ref = http.post("/v1/tensors", json=TENSOR | {"data": [2, 4]}).json()["ref"]
    assert dequantize(http, ref=ref).json()["outputs"]["output"]["data"] == [1, 2]
    assert dequantize(http, ref=ref, **TENSOR).is_success
    assert_refused(dequantize(http, ref=ref, shape=[1, 2]), 422, field="inputs.input.shape")
    assert http.get(f"/v1/tensors/{ref}").json() == TENSOR | {"data": [2, 4]}
    assert http.delete(f"/v1/tensors/{ref}").status_code == 204
    assert_refused(http.delete(f"/v1/tensors/{ref}"), 404, "unknown_ref")
    assert_refused(dequantize(http, ref=ref), 404, "unknown_ref", "inputs.input.ref")
    assert dequantize(http, **TENSOR, data=[2, 4], keep=True).json()["refs"] == {"input": ref}
    assert dequantize(http, ref=ref).is_success


def test_a_ref_depends_on_metadata_and_bytes_alone(http):
    def ref(**arguments):
        return http.post("/v1/tensors", **arguments).json()["ref"]

    plain = ref(json=TENSOR | {"data": [2, 4]})
    assert ref(**framed({"binary_data_size": 2, "layout": "unknown"} | TENSOR, b"\2\4")) == plain
    assert ref(json=TENSOR | {"data": [2, 5]}) != plain
    assert ref(json=TENSOR | {"data": [2, 4], "quantization": {"scale": 1}}) != plain


def test_weights_by_ref_are_packed_once(server, http):
    def multiply(ref):
        inputs = {"input": {"data_type": "F32", "data": [[1, 2]]}, "weights": {"ref": ref}}
        return http.post("/v1/ops/fully_connected", json={"inputs": inputs}).json()["outputs"]["output"]["data"]

    first, second = (
        http.post("/v1/tensors", json={"data_type": "F32", "data": [[3, n]]}).json()["ref"] for n in (4, 5)
    )
    before = server.metric("opserve_cache_misses_total", cache="weights")
    assert [multiply(ref) for ref in (first, second, first, second)] == [[11], [13], [11], [13]]
    assert server.metric("opserve_cache_misses_total", cache="weights") == before + 2
