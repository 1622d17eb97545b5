"""The peers of the CPU race, on a few ONNX nodes."""

import copy
from importlib.metadata import version
from typing import Any

import cv2
import numpy as np
import torch
from onnx import helper, numpy_helper

from benchmarks.runtimes import onnx_session, openvino_call
from benchmarks.work import PERMUTATIONS, Contenders, channels_last


def use_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    cv2.setNumThreads(threads)


def versions() -> str:
    return (
        f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}, "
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
    threads, arrays = torch.get_num_threads(), list(inputs.values())
    session, call = onnx_session(model, threads), openvino_call(model, threads)
    return {"ONNX Runtime": lambda: session.run(None, inputs)[0], "OpenVINO": lambda: call(arrays)}


def onnx_window(taps: int, stride: int) -> dict[str, list[int]]:
    """The attributes that mean the same as `work.sliding`."""
    return {"kernel_shape": [taps] * 2, "strides": [stride] * 2, "pads": [(taps - 1) // 2] * 4}


def on_maps(nodes: list[Any], planes: np.ndarray, layout: str, constants: dict[str, Any]) -> Contenders:
    """For nodes that take NCHW. Against NHWC, the peers try both that and their own layout."""
    own = onnx_runtimes(nodes, planes, planes.dtype, constants)
    if layout == "NCHW":
        return own
    inner, (there, back) = copy.deepcopy(nodes), PERMUTATIONS[layout]
    inner[0].input[0], inner[-1].output[0] = "planes", "results"
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=there),
        *inner,
        helper.make_node("Transpose", ["results"], ["y"], perm=back),
    ]
    wrapped = onnx_runtimes(nodes, channels_last(planes), planes.dtype, constants)
    return wrapped | {f"{name} NCHW": lambda call=call: call().transpose(back) for name, call in own.items()}
