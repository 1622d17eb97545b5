"""Who may use the server: callers with the key, and no page of another site."""

import hashlib
import hmac
import ipaddress
import os
from pathlib import Path

from schemas import InvalidRequestError
from schemas.errors import quote
from service.errors import ForbiddenOriginError, UnauthorizedError
from service.exchange import Exchange
from service.routes.pages import PAGES
from service.settings import Settings

_OPEN_PATHS = frozenset(
    {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/openapi.json", *PAGES}
)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._origins = settings.origins
        self._fixed = [_digest(settings.api_key.get_secret_value().strip().encode())] if settings.api_key else []
        self._file = _KeyFile(settings.api_key_file) if settings.api_key_file else None
        self.needs_key = bool(self._fixed or self._file)
        if self._file and not self._file.digests():
            raise InvalidRequestError(f"expected a key in {settings.api_key_file}, in UTF-8", "api_key_file")

    def check(self, exchange: Exchange) -> None:
        if (origin := exchange.header(b"origin")) is not None and not self._trusts(origin.lower(), exchange):
            raise ForbiddenOriginError(
                f"pages of {quote(origin)} may not call this server; see OPSERVE_ALLOWED_ORIGINS"
            )
        if self.needs_key and exchange.scope["path"] not in _OPEN_PATHS and not _may_have_key_in_form(exchange):
            self.check_key(exchange)

    def check_key(self, exchange: Exchange, from_form: bytes = b"") -> None:
        if not self.needs_key:
            return
        scheme, _, bearer = (exchange.header(b"authorization") or "").partition(" ")
        if not (key := bearer.encode("latin-1").strip() if scheme.lower() == "bearer" else from_form.strip()):
            raise UnauthorizedError("expected the header Authorization: Bearer KEY")
        # Digests all have one length, so not even a key's length shows in the time taken.
        accepted = self._fixed + (self._file.digests() if self._file else [])
        if not sum(hmac.compare_digest(_digest(key), digest) for digest in accepted):
            raise UnauthorizedError("the key is wrong")

    def _trusts(self, origin: str, exchange: Exchange) -> bool:
        if origin in self._origins or "*" in self._origins:
            return True
        host = (exchange.header(b"host") or "").lower()
        # A site can point its own name at this machine, and so pass as the server's own pages. It has no key, though.
        return origin.partition("://")[2] == host and (self.needs_key or _is_local_name(host))


class _KeyFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._version: tuple[int, ...] = ()
        self._digests: list[bytes] = []

    def digests(self) -> list[bytes]:
        """None while the file cannot be read, so that the server stays shut."""
        try:
            status = os.stat(self._path)  # noqa: PTH116 (it runs for every request)
            if (version := (status.st_ino, status.st_ctime_ns, status.st_size)) != self._version:
                lines = self._path.read_text("utf-8-sig").splitlines()
                self._version, self._digests = version, [_digest(key.encode()) for key in map(str.strip, lines) if key]
        except (OSError, UnicodeError):
            self._version, self._digests = (), []
        return self._digests


def _may_have_key_in_form(exchange: Exchange) -> bool:
    """DeepStack's clients send it there, and the route checks it."""
    is_form = (exchange.header(b"content-type") or "").lower().startswith("multipart/")
    return is_form and exchange.scope["path"].startswith("/v1/vision/")


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _is_local_name(host: str) -> bool:
    """Whether no public name server can answer for it."""
    name = host.rpartition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return "." not in name or name.endswith((".localhost", ".local"))
    return True
