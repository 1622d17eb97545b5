"""ONNX Runtime and OpenVINO, each set up as its own documentation advises for latency.

Each is imported on first use, so that a process whose memory is measured holds only the runtime that it runs.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def onnx_session(model: Path | bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def openvino_call(
    model: Path | bytes, threads: int, shape: tuple[int, ...] | None = None
) -> Callable[[Sequence[np.ndarray]], Any]:
    """From the inputs to the first output. `shape` fixes a free input's, which OpenVINO needs to be at its best."""
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    if shape:
        network.reshape(shape)
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
