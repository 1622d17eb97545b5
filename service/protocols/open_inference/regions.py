"""Regions of system shared memory.

They are read and written by system calls, and never mapped: a client could shrink a mapped file, and the next access
would end the server.
"""

import os
import stat
import threading
import weakref
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictInt, StrictStr

from engine.backends.memory import allocate
from schemas import InvalidRequestError, UnsupportedError
from schemas.base import Schema
from schemas.errors import quote
from schemas.values import Array

_FOLDER = Path("/dev/shm")
_MOST_REGIONS = 256

Bytes = Annotated[StrictInt, Field(ge=0, lt=2**62)]


class Registration(Schema):
    file: Annotated[StrictStr, Field(alias="key", pattern=r"^/?[^/\x00]{1,200}$")]
    offset: Bytes = 0
    byte_size: Bytes


class Region:
    """Its file stays open until the last request that uses it is done."""

    def __init__(self, name: str, registration: Registration) -> None:
        self.name, self.registration = name, registration
        try:
            self._descriptor = os.open(
                _FOLDER / registration.file.lstrip("/"), os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
            )
        except OSError as error:
            raise InvalidRequestError(f"{quote(registration.file)} cannot be opened: {error.strerror}", "key") from None
        weakref.finalize(self, os.close, self._descriptor)
        if not stat.S_ISREG(os.fstat(self._descriptor).st_mode):
            raise InvalidRequestError(f"{quote(registration.file)} is not shared memory", "key")
        self._start(0, registration.byte_size)

    def read(self, offset: int, size: int) -> Array:
        values = allocate((size,))
        if os.preadv(self._descriptor, [values.data], self._start(offset, size)) != size:
            raise self._shrunk()
        return values

    def write(self, offset: int, values: memoryview) -> None:
        try:
            written = os.pwrite(self._descriptor, values, self._start(offset, len(values)))
        except OSError:
            written = -1
        if written != len(values):
            raise InvalidRequestError(f"the region {quote(self.name)} cannot be written; is {_FOLDER} full?")

    def _start(self, offset: int, size: int) -> int:
        if offset + size > self.registration.byte_size:
            raise InvalidRequestError(
                f"the region {quote(self.name)} has {self.registration.byte_size} bytes, and {offset + size} are needed"
            )
        if self.registration.offset + offset + size > os.fstat(self._descriptor).st_size:
            raise self._shrunk()
        return self.registration.offset + offset

    def _shrunk(self) -> InvalidRequestError:
        return InvalidRequestError(f"the memory of the region {quote(self.name)} is smaller than its registration says")


class Regions:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._regions: dict[str, Region] = {}
        self._lock = threading.Lock()

    def register(self, name: str, registration: Registration) -> None:
        self._require_enabled()
        with self._lock:
            if name in self._regions:
                raise InvalidRequestError(f"the region {quote(name)} is already registered")
            if len(self._regions) >= _MOST_REGIONS:
                raise InvalidRequestError(f"{_MOST_REGIONS} regions are registered, which is the most")
            self._regions[name] = Region(name, registration)

    def unregister(self, name: str | None) -> None:
        """None is all."""
        self._regions.clear() if name is None else self._regions.pop(name, None)

    def find(self, name: str) -> Region:
        self._require_enabled()
        if (region := self._regions.get(name)) is None:
            raise InvalidRequestError(f"no region is registered as {quote(name)}")
        return region

    def status(self, name: str | None) -> list[dict[str, Any]]:
        regions = list(self._regions.values()) if name is None else [self.find(name)]
        return [{"name": region.name} | region.registration.model_dump(by_alias=True) for region in regions]

    def _require_enabled(self) -> None:
        if not self._enabled:
            raise UnsupportedError("shared memory is off; OPSERVE_SHARED_MEMORY=true turns it on")
