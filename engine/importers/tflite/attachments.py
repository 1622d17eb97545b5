"""What a TFLite file holds beside its graphs: its metadata, and a ZIP archive at its end."""

import io
import zipfile
import zlib
from contextlib import suppress

from engine.importers.tflite.schema import named_buffers

METADATA = "TFLITE_METADATA"
_MOST_FILES, _MOST_BYTES = 32, 2 << 20


def attachments_of(contents: bytes) -> dict[str, bytes]:
    """A damaged archive counts as none, since the model runs without it."""
    start, size = named_buffers(contents).get(METADATA, (0, 0))
    found = {METADATA: contents[start : start + size]} if 0 < size <= _MOST_BYTES else {}
    with (
        suppress(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError),
        zipfile.ZipFile(io.BytesIO(contents)) as archive,
    ):
        for entry in archive.infolist()[:_MOST_FILES]:
            if entry.file_size <= _MOST_BYTES and entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                with archive.open(entry) as file:
                    found[entry.filename] = file.read(_MOST_BYTES)
    return found
