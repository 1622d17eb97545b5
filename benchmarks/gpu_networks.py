"""Races whole networks at a batch of 1 against PyTorch replaying a CUDA graph, from host memory to host memory.

Each network is built in PyTorch with random weights, and exported to ONNX for opserve. It needs timm and ultralytics.
"""

import copy
import os
import statistics
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from benchmarks.tables import is_chosen, missed, print_header, print_row, row_parser
from benchmarks.timing import cpu_name, interleaved
from engine import Engine
from engine.backends.opencl.plan import DevicePlan
from engine.runtime.weights import Lease
from schemas import Tensor

MEAN = 0.65


class Detector(torch.nn.Module):
    """One of Ultralytics', which gives only its boxes and scores."""

    def __init__(self, name: str) -> None:
        super().__init__()
        os.environ["YOLO_OFFLINE"] = "1"
        from ultralytics.nn.tasks import DetectionModel

        self.model = DetectionModel(f"{name}.yaml", verbose=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x) if self.training else self.model(x)[0]


def from_timm(name: str) -> torch.nn.Module:
    import timm

    return timm.create_model(name)


NETWORKS = {
    "MobileNetV2": (from_timm, "mobilenetv2_100", 224),
    "EfficientNet-B0": (from_timm, "tf_efficientnet_b0", 224),
    "YOLOv8n": (Detector, "yolov8n", 320),
    "YOLO11n": (Detector, "yolo11n", 320),
    "ViT-Tiny": (from_timm, "vit_tiny_patch16_224", 224),
}


def settled(model: torch.nn.Module, side: int) -> torch.nn.Module:
    """With batch statistics that keep its values at a natural size, and those folded into its convolutions."""
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            torch.nn.init.uniform_(norm.weight, 0.3, 0.8)
    model.train()(torch.rand(4, 3, side, side))
    for module in model.eval().modules():
        for (name, convolution), (next_name, norm) in pairwise(list(module.named_children())):
            if isinstance(convolution, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(module, name, torch.nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(module, next_name, getattr(norm, "act", torch.nn.Identity()))  # timm's carry the activation.
    return model


def replaying(model: torch.nn.Module, x: np.ndarray, layout: torch.memory_format) -> Callable[[], np.ndarray]:
    on_card, graph = torch.from_numpy(x).cuda(), torch.cuda.CUDAGraph()
    model = model.to(memory_format=layout)
    for _ in range(3):
        model(on_card.contiguous(memory_format=layout))
    with torch.cuda.graph(graph):
        result = model(on_card.contiguous(memory_format=layout))

    def replay() -> np.ndarray:
        on_card.copy_(torch.from_numpy(x))
        graph.replay()
        return result.cpu().numpy()

    replay.model = model  # The graph reads its weights.
    return replay


def race(name: str, engine: Engine, folder: Path) -> float:
    make, architecture, side = NETWORKS[name]
    network, path = settled(make(architecture), side), folder / f"{architecture}.onnx"
    x = np.random.default_rng(0).random((1, 3, side, side), np.float32)
    torch.onnx.export(network, (torch.from_numpy(x),), path, input_names=["x"], opset_version=17, dynamo=False)
    layouts = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
    peers = {key: replaying(copy.deepcopy(network).cuda(), x, layout) for key, layout in layouts.items()}
    model, inputs = engine.load(path), {"x": Tensor(x)}
    (ours,), theirs = model.run(inputs).values(), peers["NCHW"]()
    np.testing.assert_allclose(ours.array, theirs, 0, 2e-3 * abs(theirs).max(), err_msg=name)

    seconds = interleaved({"opserve": lambda: model.run(inputs), **peers}, rounds=7)
    own, peer = seconds.pop("opserve"), min(seconds.values())
    ((_, prepared),) = model.partitions({"x": inputs["x"].info})
    gpu, program = engine.planner.backends["opencl"], prepared.traced.program
    plan = DevicePlan.of(gpu.open(), program.schedule, Lease(engine.planner.store))
    on_device, launches = min(plan.seconds([x], 2) for _ in range(9)), sum(map(len, gpu.kernels(program)))
    milliseconds = (f"{1000 * time:.2f}" for time in (on_device, own, peer))
    print_row(
        f"{name} at {side}",
        str(launches),
        f"{(x.nbytes + theirs.nbytes) / 1e6:.2f}",
        *milliseconds,
        f"{peer / own:.2f}×",
    )
    return peer / own


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--folder", type=Path, help="keep the ONNX files here")
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    engine = Engine("opencl")
    print(f"{engine.backends()[1].device}; {cpu_name()}; PyTorch {torch.__version__}\n")
    print_header("network", "launches", "MB moved", "on the device, ms", "host to host, ms", "PyTorch, ms", "ratio")
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        ratios = [race(name, engine, options.folder or Path(scratch)) for name in NETWORKS if is_chosen(name, options)]
    mean = statistics.geometric_mean(ratios)
    print_row("geometric mean", *[""] * 5, f"{mean:.2f}×{missed(mean, MEAN)}")


if __name__ == "__main__":
    main()
