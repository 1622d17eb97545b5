"""The layers of the networks that are raced, in no file format."""

from collections.abc import Callable

from benchmarks.arm.writers import Map, Writer


def mobilenet_v2(net: Writer, x: Map) -> Map:
    x = net.convolve(x, 32, 3, stride=2, activation="RELU6")
    x = net.convolve(net.convolve(x, 32, 3, depthwise=True, activation="RELU6"), 16)
    for channels, blocks, stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
        for block in range(blocks):
            y = net.convolve(x, 6 * x.channels, activation="RELU6")
            y = net.convolve(y, y.channels, 3, stride=1 if block else stride, depthwise=True, activation="RELU6")
            y = net.convolve(y, channels)
            x = net.add(x, y) if block else y
    return net.classify(net.convolve(x, 1280, activation="RELU6"))


def resnet18(net: Writer, x: Map) -> Map:
    x = net.max_pool(net.convolve(x, 64, 7, stride=2, activation="RELU"), 3, stride=2)
    for channels in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = channels // x.channels
        y = net.convolve(net.convolve(x, channels, 3, stride=stride, activation="RELU"), channels, 3)
        x = net.add(y, x if stride == 1 else net.convolve(x, channels, stride=stride), activation="RELU")
    return net.classify(x)


def yolov8n(net: Writer, x: Map) -> Map:
    def convolve(x: Map, channels: int, taps: int = 1, stride: int = 1) -> Map:
        return net.convolve(x, channels, taps, stride, activation="SWISH")

    def cross_stage(x: Map, channels: int, blocks: int = 1, residual: bool = False) -> Map:
        parts = net.halve(convolve(x, channels))
        for _ in range(blocks):
            y = convolve(convolve(parts[-1], channels // 2, 3), channels // 2, 3)
            parts.append(net.add(parts[-1], y) if residual else y)
        return convolve(net.join(parts), channels)

    def branch(x: Map, channels: int) -> Map:
        return net.convolve(convolve(convolve(x, channels, 3), channels, 3), channels)

    stages = [convolve(x, 16, 3, 2)]
    for channels, blocks in (32, 1), (64, 2), (128, 2), (256, 1):
        stages.append(cross_stage(convolve(stages[-1], channels, 3, 2), channels, blocks, residual=True))
    pooled = [convolve(stages[4], 128)]
    for _ in range(3):
        pooled.append(net.max_pool(pooled[-1], 5, stride=1))
    top = convolve(net.join(pooled), 256)
    middle = cross_stage(net.join([net.upsample(top), stages[3]]), 128)
    fine = cross_stage(net.join([net.upsample(middle), stages[2]]), 64)
    medium = cross_stage(net.join([convolve(fine, 64, 3, 2), middle]), 128)
    coarse = cross_stage(net.join([convolve(medium, 128, 3, 2), top]), 256)
    return net.detect([net.join([branch(level, 64), branch(level, 80)]) for level in (fine, medium, coarse)])


NETWORKS: dict[str, tuple[Callable[[Writer, Map], Map], int]] = {
    "MobileNetV2": (mobilenet_v2, 224),
    "YOLOv8n at 192": (yolov8n, 192),
    "YOLOv8n at 320": (yolov8n, 320),
    "ResNet-18": (resnet18, 224),
}
"""Each with the side of its input."""
