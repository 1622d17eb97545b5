"""The peers, each set up as its own documentation advises for latency."""

import os
from collections.abc import Callable
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import numpy as np
import onnxruntime
import openvino
import torch
from onnx import helper, numpy_helper

Contenders = dict[str, Callable[[], Any]]


def use_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    cv2.setNumThreads(threads)


def versions() -> str:
    return (
        f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino.__version__.split('-')[0]}, "
        f"PyTorch {torch.__version__}, OpenCV {cv2.__version__}"
    )


def onnx_runtimes(nodes: list[Any], x: np.ndarray, output_dtype: Any, constants: dict[str, Any]) -> Contenders:
    """ONNX Runtime and OpenVINO on the graph of `nodes`, which lead from "x" to "y"."""
    graph = helper.make_graph(
        nodes,
        "work",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_tensor_value_info("y", helper.np_dtype_to_tensor_dtype(np.dtype(output_dtype)), None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()
    threads = torch.get_num_threads()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return {
        "ONNX Runtime": lambda: session.run(None, {"x": x})[0],
        "OpenVINO": lambda: request.infer([x], share_inputs=True, share_outputs=True)[0],
    }
