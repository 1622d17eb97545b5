"""`opserve compare`: one model in two places, layer by layer."""

import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

import numpy as np
import orjson
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from engine.program.target import F16_KERNELS
from engine.runtime.agreement import Difference, difference
from engine.runtime.layers import Layer, precision_of
from schemas import InvalidRequestError, OpserveError, TensorInfo
from schemas.options import BackendName, Precision
from schemas.values import Array
from service.core.jobs import Jobs
from service.core.settings import Settings
from service.protocols.v1.calls import Calls
from service.wire.body import Body
from service.wire.replies import JSON_LENGTH

_TIMEOUT_SECONDS = 600


class _Run(NamedTuple):
    where: str
    backend: str
    precision: str
    names: list[str]
    milliseconds: list[float]
    values: list[Array]


class _Local:
    """The model in this process, with the request's inputs."""

    def __init__(self, settings: Settings, path: Path, given: bytes) -> None:
        jobs, body = Jobs(settings), Body(memoryview(given))
        self._engine, self._model = jobs.engine, jobs.engine.load(path)
        request, _ = Calls(jobs).reader.model_request(body, self._model)
        self._inputs = {name: stated.load(body) for name, stated in request.inputs.items()}

    def run(self, backend: str, leader: _Run | None = None) -> tuple[_Run, list[Layer]]:
        asked, following = (leader.precision, leader.values) if leader else (None, [])
        layers = self._model.layers(self._inputs, backend=backend, precision=asked, following=following)
        (name, device), precision = self._engine.likely_backend(backend), precision_of(layers)
        names, times = [x.name for x in layers], [1000 * x.seconds for x in layers]
        values = [x.output.array for x in layers]
        return _Run(_title(name, device, precision), name, precision, names, times, values), layers

    def computes_in_f16(self, side: str) -> bool:
        return "://" not in side and self._engine.planner.target(side, None) is F16_KERNELS

    def check(self, other: _Run, backend: str, tolerance: float) -> tuple[_Run, list[Layer], list[Difference]]:
        """Runs each layer on the inputs that it had in `other`, so that no difference spreads to later layers."""
        own, layers = self.run(backend, other)
        if own.names != other.names or [y.dtype for y in own.values] != [y.dtype for y in other.values]:
            raise InvalidRequestError(
                "the two have different layers, so their files or their versions of opserve differ"
            )
        with_reference = BackendName.REFERENCE in (own.backend, other.backend)
        differences = [
            difference(layer.node, theirs, layer.output.array, tolerance, with_reference)
            for layer, theirs in zip(layers, other.values, strict=True)
        ]
        return own, layers, differences


def print_comparison(settings: Settings, model: Path, given: bytes, sides: tuple[str, str], tolerance: float) -> bool:
    """Whether each layer agrees, by its operator's own bound. Floats may also differ by `tolerance`."""
    local, (first, second) = _Local(settings, model, given), sides
    # The side that runs first decides the layers, so it is a server, or else the one that computes in F16.
    if "://" not in second and ("://" in first or not local.computes_in_f16(second)):
        leader = _on_server(settings, model, given, first) if "://" in first else local.run(first)[0]
        follower, layers, differences = local.check(leader, second, tolerance)
        runs = [leader, follower]
    elif "://" not in first:
        leader = _on_server(settings, model, given, second) if "://" in second else local.run(second)[0]
        follower, layers, differences = local.check(leader, first, tolerance)
        runs = [follower, leader]
    else:  # A server cannot be given a layer's inputs, so each of the two is held to the reference.
        runs = [_on_server(settings, model, given, address) for address in sides]
        (_, layers, of_first), (_, _, of_second) = (local.check(run, "reference", tolerance) for run in runs)
        differences = list(map(max, of_first, of_second))
    _print_table(layers, differences, runs)
    for layer, (share, greatest) in zip(layers, differences, strict=True):
        if share:
            print(f"They first differ at {layer.name}, in {share:.2%} of its values, by up to {greatest:.3g}.")
            return False
    print(f"All {len(layers)} layers agree.")
    return True


def _print_table(layers: list[Layer], differences: list[Difference], runs: list[_Run]) -> None:
    table = Table("layer", "operator", "shape", "differing", "by at most", *(run.where for run in runs), box=None)
    totals = [sum(run.milliseconds) for run in runs]
    for index, (layer, (share, greatest)) in enumerate(zip(layers, differences, strict=True)):
        times = [run.milliseconds[index] for run in runs]
        table.add_row(
            escape(layer.name),
            layer.operator,
            "×".join(map(str, layer.output.shape)),
            f"{share:.2%}" if share else "",
            f"{greatest:.3g}",
            *(f"{time:.3f} ms {time / total:4.0%}" for time, total in zip(times, totals, strict=True)),
        )
    table.add_row("all", "", "", "", "", *(f"{total:.3f} ms" for total in totals))
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def _on_server(settings: Settings, model: Path, given: bytes, address: str) -> _Run:
    url, _, backend = address.partition("#")
    query = urlencode(
        {"encoding": "binary", "precision": settings.precision} | ({"backend": backend} if backend else {})
    )
    key = settings.api_key and settings.api_key.get_secret_value()
    headers = {"Authorization": f"Bearer {key}".encode().decode("latin-1")} if key else {}  # Headers hold bytes.
    request = urllib.request.Request(f"{url.rstrip('/')}/v1/models/{quote(model.stem)}/layers?{query}", given, headers)
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as reply:
            return _read(request.host, reply.read(), reply.headers[JSON_LENGTH])
    except urllib.error.HTTPError as error:
        raise OpserveError(f"{url} answered {error.code}: {error.read(1000).decode(errors='replace')}") from None
    except urllib.error.URLError as error:
        raise OpserveError(f"{url} cannot be reached: {error.reason}") from None


def _read(host: str, body: bytes, json_length: str | None) -> _Run:
    if json_length is None:
        raise InvalidRequestError('expected a binary reply; leave "encoding" out of the request')
    reply, values = orjson.loads(body[: int(json_length)]), []
    for fields in reply["outputs"].values():
        offset, _ = fields.pop("binary_data_offset"), fields.pop("binary_data_size")
        info = TensorInfo.parse(fields)
        values.append(np.ndarray(info.shape, info.data_type.dtype, body, int(json_length) + offset))
    names, times = [layer["name"] for layer in reply["layers"]], [layer["ms"] for layer in reply["layers"]]
    backend, precision = reply["backend"], reply["precision"]
    return _Run(_title(f"{host} {backend}", reply["device"], precision), backend, precision, names, times, values)


def _title(place: str, device: str, precision: str) -> str:
    return escape(f"{place} ({device}, in F16)" if precision == Precision.F16 else f"{place} ({device})")
