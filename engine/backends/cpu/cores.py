"""The cores that this process may use: how many, and of what types."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_IN_ORDER_PARTS = {
    ("0x41", "0xd03"),  # Cortex-A53
    ("0x41", "0xd04"),  # Cortex-A35
    ("0x41", "0xd05"),  # Cortex-A55
    ("0x51", "0x801"),  # Qualcomm's Kryo Silver cores, which are an A53 and two A55s.
    ("0x51", "0x803"),
    ("0x51", "0x805"),
}
"""The implementer and the part number of each core that runs its instructions in order."""


class CoreTypes(NamedTuple):
    in_order: tuple[int, ...] = ()
    """The numbers of the little cores."""
    has_big: bool = True


def core_types(root: Path = Path("/")) -> CoreTypes:
    """A core that is not known is taken for a big one."""
    in_order, listing = [], root / "proc/cpuinfo"
    for entry in listing.read_text().split("\n\n") if listing.exists() else []:
        facts = {name.strip(): fact.strip() for name, _, fact in (line.partition(":") for line in entry.splitlines())}
        if (facts.get("CPU implementer"), facts.get("CPU part")) in _IN_ORDER_PARTS:
            in_order.append(int(facts["processor"]))
    return CoreTypes(tuple(in_order), has_big=not os.sched_getaffinity(0) <= set(in_order))


def usable_cores(root: Path = Path("/")) -> int:
    """The affinity mask, cut to the cgroup's CPU quota: threads past the quota would only be throttled."""
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """The quota in cores of each cgroup, version 1 or 2, from this process's own up to the root."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
            with suppress(OSError):
                quota, period = " ".join((folder / name).read_text() for name in files).split()
                if quota not in ("max", "-1"):
                    yield int(quota) / int(period)
