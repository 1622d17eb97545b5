"""All that a call can raise.

OpserveError
├── InvalidRequestError       the request breaks a rule
├── UnsupportedError          the operator or back end does not take it
├── BackendUnavailableError
├── ModelUnavailableError     the server has the model's file, but cannot serve it
├── NotFoundError
│   ├── UnknownOperatorError
│   ├── UnknownModelError
│   └── UnknownRefError
├── TooLargeError             it is past one of the server's limits
├── AccessError               the key is missing or wrong, or the server cannot check it
├── OverloadedError           the server stayed busy through every retry
└── TransportError            no answer came
"""

from __future__ import annotations

import httpx


class OpserveError(Exception):
    """The server's stable `code`, its `detail` for people, the `field` at fault, and the HTTP `status`."""

    def __init__(self, detail: str, field: str | None = None, code: str = "", status: int | None = None) -> None:
        super().__init__(detail, field, code, status)
        self.detail = detail
        self.field = field
        self.code = code
        self.status = status

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}" if self.field else self.detail


class InvalidRequestError(OpserveError, ValueError):
    pass


class UnsupportedError(OpserveError, ValueError):
    pass


class BackendUnavailableError(OpserveError):
    pass


class ModelUnavailableError(OpserveError):
    pass


class NotFoundError(OpserveError, LookupError):
    pass


class UnknownOperatorError(NotFoundError):
    pass


class UnknownModelError(NotFoundError):
    pass


class UnknownRefError(NotFoundError):
    pass


class TooLargeError(OpserveError):
    pass


class AccessError(OpserveError):
    pass


class OverloadedError(OpserveError):
    pass


class TransportError(OpserveError):
    pass


_BY_CODE: dict[str, type[OpserveError]] = {
    "unsupported": UnsupportedError,
    "backend_unavailable": BackendUnavailableError,
    "model_unavailable": ModelUnavailableError,
    "keys_unavailable": AccessError,
    "unknown_operator": UnknownOperatorError,
    "unknown_model": UnknownModelError,
    "unknown_ref": UnknownRefError,
}
_BY_STATUS: dict[int, type[OpserveError]] = {
    400: InvalidRequestError,
    401: AccessError,
    403: AccessError,
    404: NotFoundError,
    413: TooLargeError,
    415: UnsupportedError,
    422: InvalidRequestError,
    502: TransportError,
    503: OverloadedError,
    504: TransportError,
}


def error_of(response: httpx.Response) -> OpserveError:
    """A proxy on the way may answer with a page of its own, so the status counts too."""
    ours = response.headers.get("content-type") == "application/problem+json"
    problem = response.json() if ours else {"detail": f"HTTP {response.status_code} {response.reason_phrase}"}
    code = problem.get("code", "")
    kind = _BY_CODE.get(code) or _BY_STATUS.get(response.status_code, OpserveError)
    return kind(problem["detail"], problem.get("field"), code, response.status_code)
