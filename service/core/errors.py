"""The refusals that only a server makes, and the HTTP form of all refusals (RFC 9457)."""

from http import HTTPStatus

from pydantic import BaseModel

from schemas import (
    BackendUnavailableError,
    ModelUnavailableError,
    OpserveError,
    UnknownModelError,
    UnknownOperatorError,
)

PROBLEM_JSON = "application/problem+json"


class UnreadableBodyError(OpserveError):
    code = "unreadable_body"


class MalformedRequestError(OpserveError):
    code = "malformed_request"


class HeadTooLargeError(OpserveError):
    code = "head_too_large"


class UnauthorizedError(OpserveError):
    code = "unauthorized"


class ForbiddenOriginError(OpserveError):
    code = "forbidden_origin"


class UnknownRouteError(OpserveError):
    code = "unknown_route"


class UnknownRefError(OpserveError):
    code = "unknown_ref"


class WrongMethodError(OpserveError):
    code = "wrong_method"


class UploadTimeoutError(OpserveError):
    code = "upload_timeout"


class TooLargeError(OpserveError):
    code = "too_large"


class UnsupportedMediaError(OpserveError):
    code = "unsupported_media_type"


class ClientLeftError(OpserveError):
    code = "client_left"


class InternalError(OpserveError):
    code = "internal"


class OverloadedError(OpserveError):
    code = "overloaded"


class DeadlineError(OpserveError):
    code = "deadline_exceeded"


class NotReadyError(OpserveError):
    code = "not_ready"


class KeysUnavailableError(OpserveError):
    code = "keys_unavailable"


_STATUS: dict[type[OpserveError], int] = {
    MalformedRequestError: 400,
    UnreadableBodyError: 400,
    UnauthorizedError: 401,
    ForbiddenOriginError: 403,
    UnknownRouteError: 404,
    UnknownOperatorError: 404,
    UnknownModelError: 404,
    UnknownRefError: 404,
    WrongMethodError: 405,
    UploadTimeoutError: 408,
    TooLargeError: 413,
    UnsupportedMediaError: 415,
    BackendUnavailableError: 422,
    HeadTooLargeError: 431,
    ClientLeftError: 499,  # As nginx logs it. Nobody is there to receive it.
    InternalError: 500,
    OverloadedError: 503,
    DeadlineError: 503,
    NotReadyError: 503,
    ModelUnavailableError: 503,
    KeysUnavailableError: 503,
}
_TITLES = {status.value: status.phrase for status in HTTPStatus}


class Problem(BaseModel):
    """A refusal. `code` is stable, `detail` says what was expected and what came, and `field` is the one at fault."""

    title: str
    status: int
    code: str
    detail: str
    field: str | None = None

    @classmethod
    def of(cls, error: OpserveError) -> "Problem":
        status = _STATUS.get(type(error), 422)
        return cls(
            title=_TITLES.get(status, ""), status=status, code=error.code, detail=error.detail, field=error.field
        )

    def text(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()
