"""Counts the NEON instructions of each operator under qemu, beside the Arm Compute Library. These are not times."""

import statistics
import subprocess
from pathlib import Path

from benchmarks.arm import emulator
from benchmarks.arm.emulator import BUILD
from benchmarks.frames import grey_mosaic
from benchmarks.neon.rows import ROWS, VISION_ROWS
from benchmarks.tables import is_chosen, print_header, print_row, row_parser

HERE = Path(__file__).parent


def build() -> None:
    emulator.build()
    grey_mosaic().tofile(BUILD / "frame")
    sources = [*HERE.glob("*.cpp"), *HERE.glob("*.hpp")]
    if not (BUILD / "acl").exists() or (BUILD / "acl").stat().st_mtime < max(file.stat().st_mtime for file in sources):
        compiler = ["aarch64-linux-gnu-g++", "-O1", "-std=c++17", "-w", f"--sysroot={BUILD / 'sysroot'}"]
        libraries = ["-larm_compute", "-larm_compute_core", "-lpthread"]
        subprocess.run([*compiler, *HERE.glob("*.cpp"), "-o", BUILD / "acl", *libraries], check=True)


def count(cpu: str, *command: str | Path) -> list[int]:
    return [emulator.instructions(blocks) for blocks in emulator.trace(cpu, command, {"FRAME": str(BUILD / "frame")})]


def compare(names: list[str], cpus: list[str]) -> None:
    ours = [count(cpu, *emulator.PYTHON, HERE / "rows.py", *names) for cpu in cpus]
    theirs = [count(cpu, BUILD / "acl", *names) for cpu in cpus]
    print_header("thousands of instructions", *(f"{cpu}: ACL / opserve" for cpu in cpus))
    pairs = [list(zip(a, b, strict=True)) for a, b in zip(theirs, ours, strict=True)]
    for name, *cells in zip(names, *pairs, strict=True):
        print_row(name, *(f"{a // 1000:,} / {b // 1000:,} = {a / b:.2f}×" for a, b in cells))
    print_row("geometric mean", *(f"{statistics.geometric_mean(a / b for a, b in column):.2f}×" for column in pairs))
    print()


def main() -> None:
    parser = row_parser(__doc__)
    parser.add_argument("--cpu", nargs="+", default=["cortex-a53", "cortex-a76"])
    options = parser.parse_args()

    build()
    # No vision kernel uses what a later core adds.
    for rows, cpus in (ROWS, options.cpu), (VISION_ROWS, options.cpu[:1]):
        if names := [name for name in rows if is_chosen(name, options)]:
            compare(names, cpus)


if __name__ == "__main__":
    main()
