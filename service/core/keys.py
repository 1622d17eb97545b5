"""The keys that the server accepts."""

import hashlib
import hmac
import logging
import os
from pathlib import Path

from schemas import InvalidRequestError
from service.core.errors import KeysUnavailableError, UnauthorizedError
from service.core.logs import log
from service.core.settings import Settings


class Keys:
    def __init__(self, settings: Settings) -> None:
        self._fixed = [_digest(settings.api_key.get_secret_value().strip().encode())] if settings.api_key else []
        self._file = _KeyFile(settings.api_key_file) if settings.api_key_file else None
        self.are_required = bool(self._fixed or self._file)

    def check(self, key: bytes) -> None:
        listed = self._file.digests() if self._file else []
        # Digests all have one length, so not even a key's length shows in the time taken.
        shown = _digest(key)
        if sum(hmac.compare_digest(shown, digest) for digest in self._fixed + listed):
            return
        if self._file and not listed:
            raise KeysUnavailableError("the server cannot check the key, since its key file is unreadable or empty")
        raise UnauthorizedError("the key is wrong")

    @property
    def file_is_unusable(self) -> bool:
        return self._file is not None and not self._file.digests()

    @property
    def admit_nobody(self) -> bool:
        return self.file_is_unusable and not self._fixed


class _KeyFile:
    """A key on each line, but for blank lines and those that start with #."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version: tuple[int, ...] = ()
        self._digests: list[bytes] = []
        if fault := self._refresh():
            raise InvalidRequestError(f"expected a key in {path}, but {fault}", "api_key_file")

    def digests(self) -> list[bytes]:
        """Empty while the file cannot be read, so that the server stays shut."""
        was_usable, fault = bool(self._digests), self._refresh()
        if fault and was_usable:
            log(logging.ERROR, "the key file cannot be used", path=str(self._path), detail=fault)
        elif not fault and not was_usable:
            log(logging.INFO, "the key file can be used again", path=str(self._path))
        return self._digests

    def _refresh(self) -> str | None:
        """Reads the file if it has changed. Returns why it gives no key, if it gives none."""
        try:
            status = os.stat(self._path)  # noqa: PTH116 (it runs for every request)
            if (version := (status.st_ino, status.st_ctime_ns, status.st_size)) != self._version:
                lines = map(str.strip, self._path.read_text("utf-8-sig").splitlines())
                self._digests = [_digest(line.encode()) for line in lines if line and not line.startswith("#")]
                self._version = version
        except (OSError, UnicodeError) as error:
            self._version, self._digests = (), []
            return f"it cannot be read: {error.strerror}" if isinstance(error, OSError) else "it is not in UTF-8"
        return None if self._digests else "it has only blank lines and comments"


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
