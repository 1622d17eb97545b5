"""A client for opserve, sync and async."""

from opserve_client._client import AsyncClient, Client
from opserve_client._errors import (
    AccessError,
    BackendUnavailableError,
    InvalidRequestError,
    ModelUnavailableError,
    NotFoundError,
    OpserveError,
    OverloadedError,
    TooLargeError,
    TransportError,
    UnknownModelError,
    UnknownOperatorError,
    UnknownRefError,
    UnsupportedError,
)
from opserve_client._tensor import Kept, Outputs, Tensor

__all__ = [
    "AccessError",
    "AsyncClient",
    "BackendUnavailableError",
    "Client",
    "InvalidRequestError",
    "Kept",
    "ModelUnavailableError",
    "NotFoundError",
    "OpserveError",
    "Outputs",
    "OverloadedError",
    "Tensor",
    "TooLargeError",
    "TransportError",
    "UnknownModelError",
    "UnknownOperatorError",
    "UnknownRefError",
    "UnsupportedError",
]
