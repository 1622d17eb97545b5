"""Which models a folder holds, and whether their files have changed."""

from collections.abc import Hashable, Iterable
from pathlib import Path

from engine.importers.files import stamp_of
from engine.runtime.tasks.hugging_face import CONFIG
from schemas import InvalidRequestError

SUFFIXES = (".onnx", ".tflite", ".json")
_EXPORTS = ("model.onnx", "onnx/model.onnx")


def model_paths(folder: Path) -> dict[str, list[Path]]:
    """The files and Hugging Face folders that claim each name."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InvalidRequestError(f"{folder} cannot be read: {error.strerror}", "models") from None
    found: dict[str, list[Path]] = {}
    for path in paths:
        is_export = export_in(path) is not None
        if (is_export or path.suffix.lower() in SUFFIXES) and not path.name.startswith("."):
            name = path.name if is_export else path.stem
            found.setdefault(name.encode(errors="replace").decode(), []).append(path)
    return found


def export_in(folder: Path) -> Path | None:
    """The ONNX file of a folder as Hugging Face exports it."""
    if not stamp_of(folder / CONFIG):
        return None
    return next((folder / name for name in _EXPORTS if stamp_of(folder / name)), None)


def state_of(claims: Iterable[Path], files: Iterable[Path]) -> Hashable:
    """Equal for as long as a name has these claims, and none of these files changes."""
    mains = [export_in(path) or path for path in claims]
    return tuple(mains), tuple((path, stamp_of(path)) for path in sorted({*mains, *files}))
