"""opserve and its peers, each set up as its own documentation advises for latency.

Each is imported on first use, so that a process whose memory is measured holds only the runtime that it runs.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[np.ndarray], Any]
"""From a network's one input to its first output."""

_XNNPACK_INT8, _XNNPACK_FORCE_F16 = 3, 4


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


def opserve(path: Path, threads: int, precision: str = "F32") -> Run:
    from engine import Engine

    model = Engine("cpu", threads, precision=precision).load(path)
    (name,), first = model.inputs, model.outputs[0]
    return lambda x: model.run({name: x})[first].array


def onnx_runtime(path: Path, threads: int) -> Run:
    session = onnx_session(path, threads)
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def open_vino(path: Path, threads: int, shape: tuple[int, ...]) -> Run:
    call = openvino_call(path, threads, shape)
    return lambda x: call([x])


def lite_rt(path: Path, threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    source, target = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]

    def run(x: np.ndarray) -> Any:
        interpreter.set_tensor(source, x)
        interpreter.invoke()
        return interpreter.get_tensor(target)

    return run


def lite_rt_in_f16(path: Path, threads: int) -> Run:
    """Only LiteRT's newer interface can ask for F16, and that loads a library which a Cortex-A72 cannot run."""
    from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, Options

    options = CpuOptions(num_threads=threads, xnnpack_flags=_XNNPACK_INT8 | _XNNPACK_FORCE_F16)
    model = CompiledModel.from_file(str(path), options=Options(cpu_options=options))
    sources, targets = model.create_input_buffers(0), model.create_output_buffers(0)
    size = int(np.prod(targets[0].get_tensor_details()["shape"]))

    def run(x: np.ndarray) -> Any:
        sources[0].write(x)
        model.run_by_index(0, sources, targets)
        return targets[0].read(size, np.float32)

    return run


def ncnn_net(path: Path, threads: int, precision: str = "F32") -> Any:
    """`path` is the .param file."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute, net.opt.use_bf16_storage = threads, False, False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = precision == "F16"
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise SystemExit(f"ncnn cannot read {path}")
    return net


def ncnn_blob(net: Any, x: np.ndarray, name: str) -> Any:
    import ncnn

    with net.create_extractor() as extractor:
        extractor.input(net.input_names()[0], ncnn.Mat(x[0]).clone())
        return np.array(extractor.extract(name)[1])


def ncnn_run(path: Path, threads: int, precision: str = "F32") -> Run:
    net = ncnn_net(path, threads, precision)
    return lambda x: ncnn_blob(net, x, net.output_names()[0])
