"""The peers, each set up as its own documentation advises for latency."""

import copy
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


def onnx_runtimes(
    nodes: list[Any], x: np.ndarray, output_dtype: Any, constants: dict[str, Any], **others: np.ndarray
) -> Contenders:
    """ONNX Runtime and OpenVINO on the graph of `nodes`, which lead from "x" and the `others` to "y"."""
    inputs = {"x": x, **others}
    graph = helper.make_graph(
        nodes,
        "work",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(t.dtype), t.shape)
            for name, t in inputs.items()
        ],
        [helper.make_tensor_value_info("y", helper.np_dtype_to_tensor_dtype(np.dtype(output_dtype)), None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9).SerializeToString()
    threads = torch.get_num_threads()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    contenders: Contenders = {"ONNX Runtime": lambda: session.run(None, inputs)[0]}

    core, arrays = openvino.Core(), list(inputs.values())
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return contenders | {"OpenVINO": lambda: request.infer(arrays, share_inputs=True, share_outputs=True)[0]}


def on_maps(nodes: list[Any], planes: np.ndarray, layout: str, constants: dict[str, Any]) -> Contenders:
    """For nodes that take NCHW. Against NHWC, the peers try both that and their own layout."""
    own = onnx_runtimes(nodes, planes, planes.dtype, constants)
    if layout == "NCHW":
        return own
    inner = copy.deepcopy(nodes)
    inner[0].input[0], inner[-1].output[0] = "planes", "results"
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=(0, 3, 1, 2)),
        *inner,
        helper.make_node("Transpose", ["results"], ["y"], perm=(0, 2, 3, 1)),
    ]
    wrapped = onnx_runtimes(nodes, np.ascontiguousarray(planes.transpose(0, 2, 3, 1)), planes.dtype, constants)
    return wrapped | {f"{name} NCHW": lambda call=call: call().transpose(0, 2, 3, 1) for name, call in own.items()}
