"""What Mesa's compiler makes of whole networks' kernels for a Mali-G610, with no GPU: its inner loops, and any spills.

    python -m benchmarks.edge_gpu [MODEL...]

By default the networks are those of benchmarks.arm, in floats and in int8.
Each is compiled for F32 and for F16, through scripts/mesa.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.arm.networks import NETWORKS
from benchmarks.arm.writers import OnnxWriter
from benchmarks.tables import missed, print_header, print_row
from tests.models import zoo

ROOT = Path(__file__).parents[1]
MULTIPLIERS = {"FMA.f32": ("F32", 1, 8), "FMA.v2f16": ("F16", 2, 16), "IDPADD": ("8-bit", 4, 32)}
"""Each instruction's arithmetic and multiply-adds, and how many of those a load is to feed."""

COMPILE = """
import ctypes, sys
from engine import Engine
from engine.backends.opencl import probing
from engine.backends.opencl.programs import Programs
from service.cli.shapes import input_infos

def naming(programs, file, options, build=Programs._program):
    print("program:", file, options, flush=True)
    program = build(programs, file, options)
    ctypes.CDLL(None).fflush(None)
    return program

Programs._program, probing._failure = naming, lambda **request: None
engine = Engine("opencl")
for model in map(engine.load, sys.argv[1:]):
    for precision in "F32", "F16":
        for _, prepared in model.partitions(input_infos(model.inputs, []), precision=precision):
            engine.planner.backends["opencl"].kernels(prepared.traced.program)
"""


class Shader(NamedTuple):
    program: str
    registers: int
    spills: int
    loop: Counter[str]
    """The instructions of its block with the most 128-bit loads, which in a convolution is the inner loop."""

    def instructions(self, prefix: str) -> int:
        return sum(count for name, count in self.loop.items() if name.startswith(prefix))


def shaders(log: str) -> Iterator[Shader]:
    for section in re.split(r"(?m)^program: ", log)[1:]:
        for text in re.split(r"(?m)^shader: MESA", section)[1:]:
            machine_code = text[text.rfind("\n}\n") :]
            blocks = [re.findall(r"(?m)^ +([A-Z][\w.]+)", block) for block in machine_code.split("\n\n")]
            loop = max(blocks, key=lambda block: sum(name.startswith("LOAD.i128") for name in block))
            spills, registers = re.search(r"(\d+):\d+ spills.* (\d+) registers", machine_code).groups()
            yield Shader(section.partition("\n")[0], int(registers), int(spills), Counter(loop))


def usual_networks(folder: Path) -> Iterator[Path]:
    for name in "MobileNetV2", "YOLOv8n at 320", "ResNet-18":
        layers, side = NETWORKS[name]
        net, floats, integers = OnnxWriter(side), folder / f"{name}.onnx", folder / f"{name} int8.onnx"
        net.save(floats, layers(net, net.input()))
        zoo.quantize(floats, integers, (1, 3, side, side))
        yield from (floats, integers)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_findings(sys.argv[1:] or list(usual_networks(Path(folder))))


def print_findings(paths: Sequence[Path | str]) -> None:
    command = [ROOT / "scripts/mesa", "mali-g610", "-c", COMPILE, *paths]
    environment = os.environ | {"BIFROST_MESA_DEBUG": "shaderdb,shaders"}
    log = subprocess.check_output(command, env=environment, stderr=subprocess.STDOUT, errors="replace")
    compiled = list(shaders(log))

    rows = set()
    for shader in compiled:
        for instruction, (arithmetic, each, target) in MULTIPLIERS.items():
            products, loads = each * shader.instructions(instruction), shader.instructions("LOAD")
            if re.match(r"convolve .*PIXELS=4", shader.program) and products:
                macros = dict(re.findall(r"-D(\w+)=(\w+)", shader.program))
                if macros["WEIGHT_OFFSETS"] == "1":  # One dot product in five only sums the source.
                    products = products * 4 // 5
                figure = f"{products / loads:.1f}{missed(products / loads, target)}"
                rows.add(
                    (
                        arithmetic,
                        macros["SOURCE"],
                        macros["WEIGHT"],
                        products,
                        loads,
                        figure,
                        shader.loop.total(),
                        shader.registers,
                    )
                )
    print_header(
        "arithmetic", "source", "weights", "multiply-adds", "loads", "for each load", "instructions", "registers"
    )
    for row in sorted(rows):
        print_row(*row)
    spilling = [shader.program for shader in compiled if shader.spills]
    print(f"\n{len(spilling)} of {len(compiled)} kernels spill.", *spilling, sep="\n")


if __name__ == "__main__":
    main()
