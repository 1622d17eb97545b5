"""Who may use the server: callers with the key, and no page of another site."""

import ipaddress
from functools import lru_cache

from schemas.errors import quote
from service.console.routes import PAGES
from service.core.errors import ForbiddenOriginError, UnauthorizedError
from service.core.keys import Keys
from service.core.settings import Settings
from service.http.exchange import Exchange
from service.wire.form import FORM, key_in_form

PROBES = frozenset({"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"})
OPEN_PATHS = PROBES | {"/openapi.json", *PAGES}
# No public name server answers for these: a local network's names, a cluster's services with or without their
# namespace (the manifests' own, and the default one), and Docker's host.
_LOCAL_SUFFIXES = (".localhost", ".local", ".svc", ".opserve", ".default", ".docker.internal")
_LONGEST_HOST = 300


class Access:
    def __init__(self, settings: Settings) -> None:
        self.keys = Keys(settings)
        self._origins = settings.origins
        self._hosts = {_name_of(origin.rpartition("://")[2]) for origin in self._origins}

    def check(self, exchange: Exchange) -> None:
        path, host = exchange.scope["path"], exchange.header(b"host") or ""
        if (origin := exchange.header(b"origin")) is not None and not self._trusts(origin.lower(), host.lower()):
            raise ForbiddenOriginError(
                f"pages of {quote(origin)} may not call this server; see OPSERVE_ALLOWED_ORIGINS"
            )
        if not self.keys.are_required:
            if path not in PROBES and not self._answers_to(host):
                raise ForbiddenOriginError(
                    f"with no key, this server does not answer as {quote(host)}; "
                    "set OPSERVE_API_KEY, or list that name in OPSERVE_ALLOWED_ORIGINS"
                )
            exchange.trust()
        elif path not in OPEN_PATHS:
            self._check_header(exchange)

    def check_form(self, exchange: Exchange, start: bytearray) -> bool:
        """Whether this start of a form holds a key. Refuses a wrong one."""
        key = (key_in_form(start, exchange.header(b"content-type") or "") or b"").strip()
        if key:
            self.keys.check(key)
            exchange.trust()
        return bool(key)

    def _check_header(self, exchange: Exchange) -> None:
        scheme, _, bearer = (exchange.header(b"authorization") or "").partition(" ")
        if scheme.lower() == "bearer" and (key := bearer.encode("latin-1").strip()):
            self.keys.check(key)
            exchange.trust()
        elif _may_have_key_in_form(exchange):
            exchange.owes_key = True
        else:
            raise UnauthorizedError("expected the header Authorization: Bearer KEY")

    def _trusts(self, origin: str, host: str) -> bool:
        if origin in self._origins or "*" in self._origins:
            return True
        return origin.partition("://")[2] == host and (self.keys.are_required or _is_local(host[: _LONGEST_HOST + 1]))

    def _answers_to(self, host: str) -> bool:
        """A site can point its own name at this machine. Its pages then pass as our own, and send no Origin."""
        return _is_local(host[: _LONGEST_HOST + 1]) or "*" in self._hosts or _name_of(host) in self._hosts


def _may_have_key_in_form(exchange: Exchange) -> bool:
    """DeepStack's clients send it there. Reading the body then checks it."""
    is_form = (exchange.header(b"content-type") or "").lower().startswith(FORM)
    return is_form and exchange.scope["path"].startswith("/v1/vision/")


def _name_of(host: str) -> str:
    """A host without its port."""
    name = host.rpartition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
    return name.lower()


@lru_cache(maxsize=64)
def _is_local(host: str) -> bool:
    """Whether no public name server can answer for it."""
    if len(host) > _LONGEST_HOST:
        return False
    name = _name_of(host)
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return "." not in name or f".{name}".removesuffix(".").endswith(_LOCAL_SUFFIXES)
    return True
