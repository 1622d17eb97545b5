"""Each network in each engine's format, in floats and in int8."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from onnxruntime.quantization import QuantType

from benchmarks.arm import ncnn_int8
from benchmarks.arm.networks import NETWORKS
from benchmarks.arm.writers import OnnxWriter, TfLiteWriter
from tests.models import zoo

FOLDER = Path(__file__).parents[2] / "build/arm-networks"


def stem_of(network: str) -> Path:
    """Makes the network's files when first asked. Their names start with this, and `.npy` holds an NCHW input."""
    stem = FOLDER / network.lower().replace(" ", "_").replace("-", "")
    if not stem.with_suffix(".npy").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        layers, side = NETWORKS[network]
        for suffix, net in (".onnx", OnnxWriter(side)), (".tflite", TfLiteWriter(side)):
            net.save(stem.with_suffix(suffix), layers(net, net.input()))
        shape, how = (1, 3, side, side), {"activation_type": QuantType.QInt8, "reduce_range": False}
        zoo.quantize(stem.with_suffix(".onnx"), stem.with_suffix(".int8.onnx"), shape, **how)
        _quantize_tflite(stem, side)
        _convert_to_ncnn(stem)
        photos = [zoo.picture(name, shape) for name in zoo.PHOTOS[:2]]
        ncnn_int8.quantize(stem.with_suffix(".ncnn.param"), stem.with_suffix(".int8.ncnn.param"), photos)
        np.save(stem.with_suffix(".npy"), zoo.picture("astronaut.png", shape))
    return stem


def _quantize_tflite(stem: Path, side: int) -> None:
    from ai_edge_quantizer import quantizer, recipe

    tool = quantizer.Quantizer(str(stem.with_suffix(".tflite")))
    tool.load_quantization_recipe(recipe.static_wi8_ai8())
    for end in "INPUT", "OUTPUT":  # They stay F32, as in the other formats.
        tool.update_quantization_recipe(".*", end, algorithm_key="no_quantize")
    photos = [{"image": zoo.picture(name, (1, side, side, 3))} for name in zoo.PHOTOS]
    with redirect_stdout(sys.stderr):  # The results' table has the standard output.
        quantized = tool.quantize(tool.calibrate({"serving_default": photos}))
    stem.with_suffix(".int8.tflite").write_bytes(quantized.quantized_model)


def _convert_to_ncnn(stem: Path) -> None:
    # The package's own command imports PyTorch, which its converter does not need for ONNX.
    if not (package := find_spec("pnnx")) or not package.origin:
        sys.exit("pnnx is missing; docs/performance.md says how to install the peers")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(stem.with_suffix(".onnx"), Path(scratch, "net.onnx"))
        converter = Path(package.origin).with_name("pnnx")
        subprocess.run([converter, "net.onnx", "fp16=0"], cwd=scratch, check=True, capture_output=True)
        for suffix in ".ncnn.param", ".ncnn.bin":
            shutil.copy(Path(scratch, f"net{suffix}"), stem.with_suffix(suffix))
