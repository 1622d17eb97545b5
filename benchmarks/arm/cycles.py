"""Estimates the cycles that counted blocks take on a core, from llvm-mca's model of its pipelines.

It knows nothing of caches, memory, branches or threads. llvm-mca's models of the Cortex-A53 and A55 rank hand-tuned
loops backwards, so those cores are left out.
"""

import re
import subprocess
from typing import NamedTuple

from benchmarks.arm.emulator import Blocks, instructions


class _Core(NamedTuple):
    model: list[str]
    decoded: int
    """Instructions a cycle."""
    forwards_sums: bool = False
    """Whether it adds to a running sum every two cycles, as an `fadd` does. Its model takes four."""


CORES = {
    # LLVM's "cortex-a76" is really the A57. Its N1 dispatches 3 micro-operations a cycle, where the core dispatches 8.
    "cortex-a76": _Core(["-mcpu=neoverse-n1", "-dispatch=8"], 4, forwards_sums=True),
    "cortex-a72": _Core(["-mcpu=cortex-a72"], 3),
}

_FEATURES = "-mattr=+v8.2a,+fullfp16,+dotprod,+rcpc,+crypto"
_MODELLED_SHARE = 0.995
"""The blocks that hold so many of the instructions are modelled, and the rest are taken to be like them."""
_TURNS = 100
_UNMODELLED = re.compile(r"\s*(bl|blr|ret|br|svc|adrp|dc|mrs|msr|cas\w*|swp\w*|ld(add|set|clr)\w*|prfu?m)\b")
_MULTIPLY_ADD = re.compile(r"fml[as]\s+(v\d+\.\w+), (v\d+\.\w+),.*")
_STEPPING = re.compile(r"\[(x\d+|sp)(?:\], \S+|, #-?\d+\]!)")
"""The models have a stepped address wait for its data. The cores step it apart, as an `add`."""


class Cost(NamedTuple):
    code: bytes
    lines: list[str]
    cycles: float
    """Of all the times that the block ran."""


def estimate(blocks: Blocks, core: str) -> float:
    costs = block_costs(blocks, core)
    modelled = Blocks({cost.code: blocks[cost.code] for cost in costs})
    return sum(cost.cycles for cost in costs) * instructions(blocks) / instructions(modelled)


def block_costs(blocks: Blocks, core: str) -> list[Cost]:
    hot, left = [], _MODELLED_SHARE * instructions(blocks)
    for code in sorted(blocks, key=lambda code: -blocks[code] * len(code)):
        if left > 0:
            hot.append(code)
            left -= blocks[code] * len(code) // 4
    listing = _output_of(
        ["llvm-mc-22", "--disassemble", "-triple=aarch64", _FEATURES], " ".join(map(hex, b"".join(hot)))
    )
    lines = (line for line in listing.splitlines() if line.strip() != ".text")
    texts = [[next(lines) for _ in range(len(code) // 4)] for code in hot]
    # Only a block that branches to its own start waits for its own results. Any other overlaps its neighbours.
    of_loops = iter(_modelled([text for text in texts if _is_loop(text)], CORES[core], _TURNS, "Total Cycles"))
    of_others = iter(_modelled([text for text in texts if not _is_loop(text)], CORES[core], 1, "Block RThroughput"))
    costs = []
    for code, text in zip(hot, texts, strict=True):
        each = max(next(of_loops if _is_loop(text) else of_others), len(text) / CORES[core].decoded)
        costs.append(Cost(code, text, blocks[code] * each))
    return costs


def _is_loop(text: list[str]) -> bool:
    return bool(re.match(rf"\s*(b|b\.\w+|[ct]bn?z)\s.*#{4 - 4 * len(text)}\b", text[-1]))


def _modelled(texts: list[list[str]], core: _Core, turns: int, figure: str) -> list[float]:
    """The cycles of one turn of each text."""
    bodies = ["\n".join(_as_modelled(line, core) for line in text) for text in texts] or ["nop"]
    command = ["llvm-mca-22", "-mtriple=aarch64", _FEATURES, *core.model, f"-iterations={turns}"]
    regions = "".join(f"# LLVM-MCA-BEGIN\n{body}\n# LLVM-MCA-END\n" for body in bodies)
    summary = _output_of([*command, "-all-views=false", "-summary-view"], regions)
    return [float(cycles) / turns for cycles in re.findall(rf"{figure}: +([\d.]+)", summary)]


def _as_modelled(line: str, core: _Core) -> str:
    if _UNMODELLED.match(line):
        return "nop"
    if core.forwards_sums:
        line = _MULTIPLY_ADD.sub(r"fadd \1, \1, \2", line)
    return _STEPPING.sub(r"[\1]\nadd \1, \1, #16", line)


def _output_of(command: list[str], text: str) -> str:
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout
