"""The files of a model. Weights stay on disk until a plan packs them, so that memory holds them once."""

import os
import stat
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from schemas import InvalidRequestError, ModelUnavailableError
from schemas.errors import quote
from schemas.values import Array

Loader = Callable[[], Array]

_LEAST_BYTES_LEFT = 4096


class ModelFile:
    """It stays open, so the model outlives its file being removed, or replaced by renaming."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe would wait for its writer.
        except OSError as error:
            raise InvalidRequestError(f"{quote(path.name)} cannot be read: {error.strerror}") from None
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InvalidRequestError(f"{quote(path.name)} is not a plain file")
        self.size = status.st_size

    def beside(self, name: str) -> "ModelFile":
        """A file that this one names. It must lie within this one's folder.

        A Hugging Face cache is a folder of links into a store of blobs. So a link may also lead to where this file's
        own link leads.
        """
        folder = Path(os.path.realpath(self.path.parent))
        named = Path(os.path.normpath(folder / name.replace("\0", "?")))
        real = Path(os.path.realpath(named))
        is_in_store = real.parent == Path(os.path.realpath(self.path)).parent
        if not named.is_relative_to(folder) or not (real.is_relative_to(folder) or is_in_store):
            raise InvalidRequestError(f"{quote(name)} lies outside the model's folder")
        file = ModelFile(real)
        file.name = named.name
        return file

    def read(self) -> bytes:
        with open(self._descriptor, "rb", closefd=False) as file:
            return file.read()

    def array_at(self, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
        if (
            offset < 0
            or min(shape, default=0) < 0
            or offset + np.prod(shape, dtype=object) * dtype.itemsize > self.size
        ):
            raise InvalidRequestError(f"{quote(self.name)} is too short for the weights that it should hold")
        values = np.zeros(shape, dtype)
        os.preadv(self._descriptor, [values.reshape(-1).view(np.uint8).data], offset)
        return values

    def loader(self, values: Array, offset: int) -> Loader:
        """Reads `values` again from `offset`, where they lie as they are. It holds them for −1, or if few."""
        if offset < 0 or values.nbytes < _LEAST_BYTES_LEFT:
            held = values.copy()  # A view would keep all of the file in memory.
            return lambda: held
        dtype, shape, checksum = values.dtype, values.shape, zlib.crc32(values.data)

        def load() -> Array:
            if zlib.crc32((again := self.array_at(offset, dtype, shape)).data) != checksum:
                raise ModelUnavailableError(
                    f"{quote(self.name)} has been overwritten since it was loaded; load it again"
                )
            return again

        return load
