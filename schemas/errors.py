"""Every refusal that opserve can make.

OpserveError
├── InvalidRequestError       the request breaks a rule of the contract
├── UnsupportedError          it is well formed, but the operator or back end does not take it
├── UnknownOperatorError
├── UnknownModelError
├── ModelUnavailableError     a model of the folder is broken, through no fault of the request
└── BackendUnavailableError
"""

from collections.abc import Collection, Iterable
from typing import ClassVar

from pydantic import ValidationError

_LONGEST_QUOTE = 60


class OpserveError(Exception):
    """A stable `code`, a `detail` for people, and the `field` at fault if there is one."""

    code: ClassVar[str] = "error"

    def __init__(self, detail: str, field: str | None = None) -> None:
        super().__init__(detail, field)
        self.detail = detail
        self.field = field

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}" if self.field else self.detail

    def within(self, parent: str) -> "OpserveError":
        """The same error, seen from the object that holds the faulty one as `parent`."""
        return type(self)(self.detail, ".".join(filter(None, (parent, self.field))) or None)


class InvalidRequestError(OpserveError, ValueError):
    code = "invalid"

    @classmethod
    def from_pydantic(cls, error: ValidationError) -> OpserveError:
        """The first of Pydantic's complaints, worded like our own."""
        first = error.errors(include_url=False)[0]
        field = ".".join(shorten(part) for part in first["loc"] if isinstance(part, str))
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, OpserveError):
            return cause.within(field)
        if first["type"] == "extra_forbidden":
            return cls("unknown field", field)
        if first["type"] == "missing":
            return cls("a required value is missing", field)
        expected = first["msg"].replace("Input should be", "expected").replace("a valid tuple", "a list")
        return cls(f"{expected}, got {quote(first['input'])}", field or None)


class UnsupportedError(OpserveError, ValueError):
    code = "unsupported"


class UnknownOperatorError(OpserveError, LookupError):
    code = "unknown_operator"


class UnknownModelError(OpserveError, LookupError):
    code = "unknown_model"


class ModelUnavailableError(OpserveError, RuntimeError):
    code = "model_unavailable"


class BackendUnavailableError(OpserveError, RuntimeError):
    code = "backend_unavailable"


def shorten(text: str) -> str:
    """A user's text, cut to a length that suits a message."""
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def quote(value: object) -> str:
    """What came, for a message. Containers are only described, since they may hold tensor data."""
    if isinstance(value, list | tuple):
        return f"a list of {len(value)}"
    if isinstance(value, dict):
        return "an object"
    return "null" if value is None else shorten(repr(value))


def one_of(choices: Iterable[object]) -> str:
    """'A, B or C'."""
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def require_one_of(choices: Collection[object], value: object, field: str) -> None:
    if value not in choices:
        raise InvalidRequestError(f"expected {one_of(choices)}, got {value}", field)
