"""The two clients. They differ only in how they send and sleep."""

from __future__ import annotations

import asyncio
import os
import random
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import httpx
from numpy.typing import ArrayLike

from opserve_client import _calls
from opserve_client._calls import Call, Descriptor, Input, Request
from opserve_client._errors import ModelUnavailableError, TransportError, error_of
from opserve_client._tensor import Kept, Outputs, Tensor

T = TypeVar("T")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)

_LONGEST_PAUSE = 10
_SENT_AT_ONCE = 256 << 10


class _Pieces(httpx.SyncByteStream, httpx.AsyncByteStream):
    """httpx copies what is left of a body after every partial write, which takes quadratic time for a large one."""

    def __init__(self, parts: Sequence[bytes | memoryview]) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[bytes]:
        for part in self._parts:
            for start in range(0, len(part), _SENT_AT_ONCE):
                yield bytes(part[start : start + _SENT_AT_ONCE])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece


class _Base(Generic[Http]):
    _kinds: ClassVar[tuple[Any, Any]]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        uds: str | os.PathLike[str] | None = None,
        timeout: float | None = 60,
        retries: int = 3,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        """`uds` is a Unix socket to connect to in place of the URL's host.

        Every call is safe to repeat, so one that finds the server busy or gone is tried up to `retries` more times.
        """
        client, transport = self._kinds
        self._http: Http = client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key.strip()}".encode()} if api_key else {},
            timeout=timeout,
            transport=transport(uds=uds and os.fspath(uds), verify=verify),
        )
        self._retries = retries

    def _build(self, request: Request) -> httpx.Request:
        length = sum(map(len, request.parts))
        if length <= _SENT_AT_ONCE:
            return self._http.build_request(
                request.method, request.path, content=b"".join(request.parts), headers=request.headers
            )
        built = self._http.build_request(
            request.method, request.path, headers={**request.headers, "Content-Length": str(length)}
        )
        built.stream = _Pieces(request.parts)
        return built

    def _pause(self, outcome: httpx.Response | httpx.TransportError, attempt: int) -> float | None:
        """Seconds until the next attempt, or None if `outcome` is final."""
        asked = ""
        if isinstance(outcome, httpx.Response):
            if outcome.status_code not in (502, 503) or attempt == self._retries:
                return None
            if isinstance(error_of(outcome), ModelUnavailableError):  # A broken file does not mend in seconds.
                return None
            asked = outcome.headers.get("Retry-After", "")
        elif attempt == self._retries or not isinstance(outcome, (httpx.NetworkError, httpx.RemoteProtocolError)):
            raise TransportError(f"no answer from {self._http.base_url}: {outcome!r}") from outcome
        # The spread keeps clients that were refused together from coming back together.
        return min(float(asked) if asked.isdigit() else 0.05 * 4.0**attempt, _LONGEST_PAUSE) * random.uniform(1, 1.5)


class Client(_Base[httpx.Client]):
    """Any number of threads may share one."""

    _kinds = httpx.Client, httpx.HTTPTransport

    def run(
        self,
        operator: str,
        inputs: Mapping[str, Input],
        descriptor: Descriptor = None,
        *,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Outputs:
        """Run one operator. An input is a `Tensor`, a bare array, or a `Kept` tensor."""
        return self._perform(_calls.run(operator, inputs, descriptor, backend, precision))

    def validate(
        self,
        operator: str,
        inputs: Mapping[str, Input],
        descriptor: Descriptor = None,
        *,
        backend: str | None = None,
        precision: str | None = None,
    ) -> dict[str, Any]:
        """The outputs' metadata and the back end that would run. A dict stands for an input's metadata."""
        return self._perform(_calls.validate(operator, inputs, descriptor, backend, precision))

    def run_model(
        self,
        name: str,
        inputs: Mapping[str, Input],
        *,
        outputs: Sequence[str] | None = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Outputs:
        """Run a model of the server. `outputs` may name any of its tensors."""
        return self._perform(_calls.run_model(name, inputs, outputs, backend, precision))

    def run_graph(
        self,
        graph: Mapping[str, Any],
        inputs: Mapping[str, Input],
        *,
        constants: Mapping[str, Input] | None = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Outputs:
        """`graph` has `nodes` and `outputs`. The keywords go before any fields of its own with their names."""
        return self._perform(_calls.run_graph(graph, inputs, constants, backend, precision))

    def models(self) -> list[dict[str, Any]]:
        return self._perform(_calls.listing("/v1/models", "models"))

    def keep(self, tensor: Tensor | ArrayLike) -> Kept:
        """Leave a tensor on the server, to be used as an input from then on."""
        return self._perform(_calls.keep(tensor))

    def drop(self, kept: Kept) -> None:
        self._perform(_calls.drop(kept))

    def operators(self) -> list[dict[str, Any]]:
        return self._perform(_calls.listing("/v1/ops", "operators"))

    def backends(self) -> list[dict[str, Any]]:
        return self._perform(_calls.listing("/v1/backends", "backends"))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _perform(self, call: Call[T]) -> T:
        request = next(call)
        while True:
            response = self._send(request)
            try:
                request = call.send(response)
            except StopIteration as done:
                result: T = done.value
                return result

    def _send(self, request: Request, attempt: int = 0) -> httpx.Response:
        while True:
            try:
                response = self._http.send(self._build(request))
                pause = self._pause(response, attempt)
            except httpx.TransportError as error:
                pause = self._pause(error, attempt)
            if pause is None:
                return response
            time.sleep(pause)
            attempt += 1


class AsyncClient(_Base[httpx.AsyncClient]):
    """`Client` for asyncio."""

    _kinds = httpx.AsyncClient, httpx.AsyncHTTPTransport

    async def run(
        self,
        operator: str,
        inputs: Mapping[str, Input],
        descriptor: Descriptor = None,
        *,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Outputs:
        return await self._perform(_calls.run(operator, inputs, descriptor, backend, precision))

    async def validate(
        self,
        operator: str,
        inputs: Mapping[str, Input],
        descriptor: Descriptor = None,
        *,
        backend: str | None = None,
        precision: str | None = None,
    ) -> dict[str, Any]:
        return await self._perform(_calls.validate(operator, inputs, descriptor, backend, precision))

    async def run_model(
        self,
        name: str,
        inputs: Mapping[str, Input],
        *,
        outputs: Sequence[str] | None = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Outputs:
        return await self._perform(_calls.run_model(name, inputs, outputs, backend, precision))

    async def run_graph(
        self,
        graph: Mapping[str, Any],
        inputs: Mapping[str, Input],
        *,
        constants: Mapping[str, Input] | None = None,
        backend: str | None = None,
        precision: str | None = None,
    ) -> Outputs:
        return await self._perform(_calls.run_graph(graph, inputs, constants, backend, precision))

    async def models(self) -> list[dict[str, Any]]:
        return await self._perform(_calls.listing("/v1/models", "models"))

    async def keep(self, tensor: Tensor | ArrayLike) -> Kept:
        return await self._perform(_calls.keep(tensor))

    async def drop(self, kept: Kept) -> None:
        await self._perform(_calls.drop(kept))

    async def operators(self) -> list[dict[str, Any]]:
        return await self._perform(_calls.listing("/v1/ops", "operators"))

    async def backends(self) -> list[dict[str, Any]]:
        return await self._perform(_calls.listing("/v1/backends", "backends"))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _perform(self, call: Call[T]) -> T:
        request = next(call)
        while True:
            response = await self._send(request)
            try:
                request = call.send(response)
            except StopIteration as done:
                result: T = done.value
                return result

    async def _send(self, request: Request, attempt: int = 0) -> httpx.Response:
        while True:
            try:
                response = await self._http.send(self._build(request))
                pause = self._pause(response, attempt)
            except httpx.TransportError as error:
                pause = self._pause(error, attempt)
            if pause is None:
                return response
            await asyncio.sleep(pause)
            attempt += 1
