"""Runs an aarch64 program under qemu, as if on a given core, and counts the blocks of instructions that it runs."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/arm64"
PYTHON = [BUILD / "sysroot/usr/bin/python3.11", "-P"]

Blocks = Counter[bytes]
"""How often each block of machine code ran."""

_ARMV8 = "fp asimd evtstrm crc32 cpuid"


class _Board(NamedTuple):
    """What Linux tells of a Raspberry Pi's cores. Engines choose their kernels and tiles by it."""

    part: str
    features: str
    caches: tuple[str, ...]
    """The first level's for data and for code, and then the second and the third."""


_BOARDS = {
    "cortex-a53": _Board("0xd03", _ARMV8, ("32K", "32K", "512K", "0K")),
    "cortex-a72": _Board("0xd08", _ARMV8, ("32K", "48K", "1024K", "0K")),
    "cortex-a76": _Board(
        "0xd0b", f"{_ARMV8} atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp", ("64K", "64K", "512K", "2048K")
    ),
}


def build() -> None:
    """opserve for aarch64, and the plugin that counts."""
    subprocess.run([ROOT / "scripts/arm64", "python", "-c", ""], check=True)
    source = Path(__file__).with_name("blocks.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", BUILD / "blocks.so", source], check=True)


def install_peers(packages: Sequence[str]) -> None:
    where = "--target", BUILD / "peers", "--python", "3.11", "--python-platform", "aarch64-manylinux_2_36"
    subprocess.run(
        ["uv", "pip", "install", "--quiet", "--no-deps", "--compile-bytecode", *where, *packages], check=True
    )


def trace(core: str, command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> list[Blocks]:
    """The blocks of each stretch that the program marks."""
    packages = [BUILD / "site/opserve", BUILD / "site/dependencies", BUILD / "peers", ROOT]
    with tempfile.TemporaryDirectory() as scratch:
        root, counts = Path(scratch, "root"), Path(scratch, "counts")
        _make_root(root, _BOARDS[core])
        environment = {
            **os.environ,
            **(variables or {}),
            "BLOCK_COUNTS": str(counts),
            "PYTHONPATH": os.pathsep.join(map(str, packages)),
            "PYTHONHASHSEED": "0",
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
        }
        qemu = ["qemu-aarch64", "-cpu", core, "-L", str(root), "-plugin", str(BUILD / "blocks.so")]
        done = subprocess.run([*qemu, *map(str, command)], env=environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return [_blocks_of(line) for line in counts.read_text().splitlines()]


def instructions(blocks: Blocks) -> int:
    return sum(count * len(code) // 4 for code, count in blocks.items())


def _make_root(root: Path, board: _Board) -> None:
    """qemu looks for each file here before it looks at the host's."""
    (root / "proc").mkdir(parents=True)
    for name in "lib", "usr", "etc":
        (root / name).symlink_to(BUILD / "sysroot" / name)
    facts = {"Features": board.features, "CPU implementer": "0x41", "CPU architecture": "8", "CPU variant": "0x0"}
    facts |= {"CPU part": board.part, "CPU revision": "1"}
    listing = ""
    for cpu in range(os.cpu_count() or 1):
        listing += f"processor\t: {cpu}\n" + "".join(f"{name}\t: {fact}\n" for name, fact in facts.items()) + "\n"
        for index, size in enumerate(board.caches):
            cache = root / f"sys/devices/system/cpu/cpu{cpu}/cache/index{index}"
            cache.mkdir(parents=True)
            (cache / "size").write_text(f"{size}\n")
    (root / "proc/cpuinfo").write_text(listing)


def _blocks_of(line: str) -> Blocks:
    blocks = Blocks()
    for item in line.split():
        count, code = item.split(":")
        blocks[bytes.fromhex(code)] += int(count)
    return blocks
