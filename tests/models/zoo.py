"""Real models, fetched or made when first wanted, and kept in build/models.

MediaPipe's and RapidOCR's are Apache-2.0, and so are timm's ResNets.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization
from PIL import Image

from examples.get_face_model import MEDIAPIPE, MODEL, anchors, unpack
from tests.photos import photo

FOLDER = Path(__file__).parents[2] / "build/models"
CLASSIFIER = "ch_ppocr_mobile_v2.0_cls_mobile"
SHAPES = {
    CLASSIFIER: (1, 3, 48, 192),
    "PP-OCRv6_det_small": (1, 3, 320, 320),
    "PP-OCRv6_rec_small": (1, 3, 48, 320),
    "resnet18": (1, 3, 224, 224),
    "resnet50": (1, 3, 224, 224),
}
PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "page.png", "text.png"]


def model(name):
    """By its file's name. NAME_int8.onnx is NAME.onnx as ONNX Runtime quantizes it: QDQ, per channel."""
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            made = Path(scratch) / name
            if path.stem.endswith("_int8"):
                # ONNX Runtime is fastest with unsigned activations, and by default makes signed ones.
                kind = {"activation_type": quantization.QuantType.QUInt8} if name.startswith("resnet") else {}
                quantize(model(name.replace("_int8", "")), made, SHAPES[path.stem.removesuffix("_int8")], **kind)
            elif name.startswith("resnet"):
                onnx.save(_resnet(path.stem), made)
            else:
                unpack(MEDIAPIPE if path.suffix == ".tflite" else "rapidocr==3.10.0", Path(scratch))
            for file in list(Path(scratch).rglob(f"*{path.suffix}")):
                shutil.move(file, FOLDER / file.name)
    return path


def copy_face_example(folder):
    shutil.copy(Path(__file__).parents[2] / "examples/models/faces.json", folder)
    shutil.copy(model(MODEL), folder)
    np.save(folder / "face_anchors.npy", anchors())


def picture(name, shape):
    """A photo from −1 to 1, as a batch of NCHW or NHWC."""
    is_nchw = shape[1] == 3
    with Image.open(photo(name)) as image:
        pixels = (
            np.asarray(image.convert("RGB").resize(shape[:1:-1] if is_nchw else shape[2:0:-1]), np.float32) / 127.5 - 1
        )
    return np.ascontiguousarray(np.broadcast_to(pixels.transpose(2, 0, 1) if is_nchw else pixels, shape))


def quantize(source, target, shape, **options):
    proto = onnx.load(source)
    name = proto.graph.input[0].name
    for size, fixed in zip(proto.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        size.dim_value = fixed
    proto.graph.output[0].type.tensor_type.shape.dim[0].dim_value = shape[0]
    onnx.save(onnx.version_converter.convert_version(proto, max(13, proto.opset_import[0].version)), target)
    quantization.quant_pre_process(target, target, skip_symbolic_shape=True)

    class Photos(quantization.CalibrationDataReader):
        batches = iter([{name: picture(photo, shape)} for photo in PHOTOS])

        def get_next(self):
            return next(self.batches, None)

    # Without VNNI, ONNX Runtime's sums of full-range weights saturate.
    quantization.quantize_static(target, target, Photos(), **{"per_channel": True, "reduce_range": True} | options)


def _resnet(name):
    """As an exporter would write it, with its batch normalization unfolded."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights, nodes = load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")), []

    def add(operator, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"{operator}{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolved(x, kernel, norm, stride=1):
        pad = weights[f"{kernel}.weight"].shape[-1] // 2
        x = add("Conv", x, f"{kernel}.weight", strides=[stride] * 2, pads=[pad] * 4)
        return add(
            "BatchNormalization", x, *(f"{norm}.{term}" for term in ("weight", "bias", "running_mean", "running_var"))
        )

    x = add(
        "MaxPool", add("Relu", convolved("image", "conv1", "bn1", 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    for block in sorted({key[:8] for key in weights if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        strides, y = [1, stride, 1] if f"{block}.conv3.weight" in weights else [stride, 1], x
        for n, step in enumerate(strides, 1):
            y = convolved(add("Relu", y) if n > 1 else y, f"{block}.conv{n}", f"{block}.bn{n}", step)
        if f"{block}.downsample.0.weight" in weights:
            x = convolved(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = add("Relu", add("Add", y, x))
    nodes.append(
        helper.make_node(
            "Gemm", [add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias"], ["logits"], transB=1
        )
    )
    graph = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(values, key) for key, values in weights.items() if values.dtype == np.float32],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
