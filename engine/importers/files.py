"""The files of a model. Weights stay on disk until a plan packs them, so that memory holds them once."""

import os
import stat
import threading
import weakref
import zlib
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from engine.primitives import Constant
from schemas import InvalidRequestError, ModelUnavailableError
from schemas.errors import quote
from schemas.values import Array

LEAST_BYTES_LEFT = 16 << 10
"""Smaller tensors stay in memory, since each plan reads the biases and scales among them."""


Stamps = dict[Path, Hashable]
"""For each file that was looked for, what changes when it does."""


def stamp_of(path: Path) -> Hashable:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class ModelFile:
    """It stays open, so the model outlives its file being removed, or replaced by renaming."""

    def __init__(self, path: Path, stamps: Stamps | None = None) -> None:
        """`stamps` gets this file's, and those of the files that it names."""
        self.path, self.name, self.stamps = path, path.name, {} if stamps is None else stamps
        self.stamps[path] = stamp_of(path)
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe would wait for its writer.
        except OSError as error:
            raise InvalidRequestError(f"{quote(path.name)} cannot be read: {error.strerror}") from None
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InvalidRequestError(f"{quote(path.name)} is not a plain file")
        self.size = status.st_size
        self._reading = threading.Lock()  # All who read share the descriptor's position.

    def beside(self, name: str) -> "ModelFile":
        """A file that this one names. It must lie within this one's folder.

        A Hugging Face cache is a folder of links into a store of blobs. So a link may also lead to where this file's
        own link leads.
        """
        folder = Path(os.path.realpath(self.path.parent))
        named = Path(os.path.normpath(folder / name.replace("\0", "?")))
        real, stated = Path(os.path.realpath(named)), self.path.parent / name.replace("\0", "?")
        is_in_store = real.parent == Path(os.path.realpath(self.path)).parent
        if not named.is_relative_to(folder) or not (real.is_relative_to(folder) or is_in_store):
            raise InvalidRequestError(f"{quote(name)} lies outside the model's folder")
        self.stamps[stated] = stamp_of(stated)  # Links may come to lead elsewhere.
        file = ModelFile(real)
        file.name = named.name
        return file

    def starts_with(self, prefix: bytes) -> bool:
        return os.pread(self._descriptor, len(prefix), 0) == prefix

    def open(self) -> BinaryIO:
        return open(self._descriptor, "rb", closefd=False)

    def read(self) -> bytes:
        with self._reading, self.open() as file:
            file.seek(0)
            return file.read()

    def array_at(self, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
        if (
            offset < 0
            or min(shape, default=0) < 0
            or offset + np.prod(shape, dtype=object) * dtype.itemsize > self.size
        ):
            raise InvalidRequestError(f"{quote(self.name)} is too short for the weights that it should hold")
        return self._read_at(offset, dtype, shape)

    def constant(self, values: Array, offset: int) -> Constant:
        """It reads `values` again from `offset`, where they lie as they are. It holds them if they are few."""
        if values.nbytes < LEAST_BYTES_LEFT:
            return Constant.held(values.copy())  # A view would keep all of the file in memory.
        dtype, shape, checksum = values.dtype, values.shape, zlib.crc32(values.data)

        def load() -> Array:
            again = self._read_at(offset, dtype, shape)
            if zlib.crc32(again.data) != checksum:
                raise ModelUnavailableError(
                    f"{quote(self.name)} has been overwritten since it was loaded; load it again"
                )
            return again

        return Constant(load)

    def _read_at(self, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
        """What lies past the file's end is zeros."""
        values = np.zeros(shape, dtype)
        unread = values.reshape(-1).view(np.uint8).data
        while unread and (count := os.preadv(self._descriptor, [unread], offset)):
            unread, offset = unread[count:], offset + count
        return values
