import asyncio
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import opserve_client
from engine import Engine
from opserve_client import AsyncClient, Client, Tensor
from schemas import InstanceNormalizationDescriptor

X = np.random.default_rng(0).standard_normal((2, 3, 5, 7)).astype(np.float32)
GAMMA = np.array([1, 2, 3], np.float32)


class Awaited:
    """An AsyncClient that can be called like a Client."""

    def __init__(self, runner, client):
        self.runner, self.client = runner, client

    def __getattr__(self, name):
        return lambda *args, **options: self.runner.run(getattr(self.client, name)(*args, **options))


@pytest.fixture(params=["sync", "async"])
def connect(request):
    clients = []
    with asyncio.Runner() as runner:

        def connect(url, **options):
            clients.append(
                Client(url, **options) if request.param == "sync" else Awaited(runner, AsyncClient(url, **options))
            )
            return clients[-1]

        yield connect
        for client in clients:
            client.close()


@pytest.fixture
def client(connect, server):
    return connect(server.url)


def test_a_run_reads_like_the_engines(client):
    inputs, descriptor = {"input": X[..., ::2].astype(">f4"), "gamma": GAMMA}, InstanceNormalizationDescriptor(beta=1)
    served, local = (
        client.run("instance_normalization", inputs, descriptor),
        Engine("cpu").run("instance_normalization", inputs, descriptor),
    )
    np.testing.assert_array_equal(served["output"].array, local["output"].array, strict=True)
    assert (served.backend, served.device) == (local.backend, local.device)
    assert served["output"].array.flags.writeable


def test_outputs_go_back_as_inputs_with_their_metadata(client):
    quantization = {"scale": GAMMA / 50, "axis": "CHANNEL"}
    quantized = client.run(
        "quantize", {"input": Tensor(X / 2, layout="NCHW")}, {"data_type": "QSYMM8", "quantization": quantization}
    )["output"]
    assert (quantized.data_type, quantized.layout, quantized.shape, quantized.format) == (
        "QSYMM8",
        "NCHW",
        X.shape,
        None,
    )
    np.testing.assert_allclose(client.run("dequantize", {"input": quantized})["output"].array, X / 2, atol=0.031)
    assert client.run("mean_stddev", {"input": Tensor([1, 3], data_type="U8")})["sum"].array == 4


def test_a_large_tensor_arrives_whole(client):
    x = np.random.default_rng(0).integers(0, 256, (1, 3, 400_001), np.uint8)
    np.testing.assert_array_equal(client.run("batch_to_space_nd", {"input": x})["output"].array, x)


def test_numpy_takes_a_tensor():
    tensor = Tensor(X, layout="NCHW")
    assert np.asarray(tensor) is tensor.array
    assert not np.shares_memory(np.array(tensor), X)
    assert np.argmax(tensor) == X.argmax()


def test_a_graph_keeps_its_own_constants_and_back_end(client):
    graph = {
        "constants": {"a": {"data_type": "F32", "data": [10]}},
        "nodes": [
            {
                "name": "n",
                "operator": "elementwise",
                "inputs": {"a": "a", "b": "b"},
                "descriptor": {"operation": "ADD"},
            },
            {"name": "m", "operator": "gemm", "inputs": {"a": "x", "b": "n.output"}},
        ],
        "outputs": {"y": "m.output"},
        "backend": "reference",
    }
    out = client.run_graph(graph, {"x": GAMMA[None]}, constants={"b": GAMMA[:, None]})
    assert (out["y"].array.item(), out.backend) == (74, "reference")
    assert client.run_graph(graph, {"x": GAMMA[None]}, constants={"b": GAMMA[:, None]}, backend="cpu").backend == "cpu"


def test_a_key_may_end_as_its_line_in_a_file_does(connect, server):
    assert connect(server.url, api_key="key\n").backends()


def test_validate_and_listings(client):
    described = client.validate("dequantize", {"input": {"data_type": "QS8", "shape": [9], "fixed_point_position": 1}})
    assert described["outputs"] == {"output": {"data_type": "F32", "shape": [9]}}
    assert "quantize" in [operator["name"] for operator in client.operators()]
    assert client.backends()[0]["available"]


def test_a_kept_tensor_is_sent_again_when_the_server_has_lost_it(client, server):
    weights = GAMMA.copy()
    kept = client.keep(weights)
    weights[:] = 0
    expected = client.run("instance_normalization", {"input": X, "gamma": GAMMA})["output"].array
    for _ in range(2):
        np.testing.assert_array_equal(
            client.run("instance_normalization", {"input": X, "gamma": kept})["output"].array, expected
        )
        assert server.http.get(f"/v1/tensors/{kept.ref}").is_success
        client.drop(kept)


@pytest.mark.parametrize(
    ("operator", "x", "descriptor", "error", "field"),
    [
        ("no/such", X, None, "NotFoundError", None),
        ("nothing", X, None, "UnknownOperatorError", None),
        ("dequantize", X, None, "UnsupportedError", "inputs.input.data_type"),
        ("instance_normalization", X, {"epsilon": 0}, "InvalidRequestError", "descriptor.epsilon"),
        ("space_to_batch_nd", X, {"pad_list": [[0, 10**5]] * 2}, "TooLargeError", None),
    ],
)
def test_errors_are_typed(client, operator, x, descriptor, error, field):
    with pytest.raises(getattr(opserve_client, error)) as raised:
        client.run(operator, {"input": x}, descriptor)
    assert raised.value.field == field


def test_a_value_is_never_wrapped():
    with pytest.raises(opserve_client.InvalidRequestError, match="element 1 does not fit U8"):
        Tensor([1, 300], data_type="U8")


def test_a_busy_server_is_asked_again(connect):
    statuses = [503, 502, 200, 503, 503]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(statuses.pop(0))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps({"operators": []}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        try:
            assert connect(f"http://127.0.0.1:{mock.server_port}").operators() == []
            with pytest.raises(opserve_client.OverloadedError):
                connect(f"http://127.0.0.1:{mock.server_port}", retries=1).operators()
        finally:
            mock.shutdown()
    assert not statuses


def test_no_answer_is_a_typed_error(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(opserve_client.TransportError, match="no answer"):
            connect(f"http://127.0.0.1:{deaf.getsockname()[1]}", retries=1).operators()
