"""The folder in which compiled programs and tuning are kept."""

import os
import tempfile
from pathlib import Path


def default_cache_folder() -> Path:
    if folder := os.environ.get("OPSERVE_CACHE_DIR"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opserve")  # noqa: PTH111 (never raises)


def replace_file(file: Path, contents: bytes) -> None:
    """By renaming, so that processes may share the folder."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        Path(scratch, "new").write_bytes(contents)
        Path(scratch, "new").replace(file)
