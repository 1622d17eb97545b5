"""`opserve compare`: one model in two places, layer by layer."""

import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import numpy as np
import orjson
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from schemas import InvalidRequestError, OpserveError, TensorInfo
from schemas.values import Array
from service.jobs import Account, Jobs
from service.models import Models
from service.settings import Settings
from service.wire.body import Body
from service.wire.replies import JSON_LENGTH

_TIMEOUT_SECONDS = 600


class _Run(NamedTuple):
    where: str
    layers: list[dict[str, Any]]
    values: list[Array]


def print_comparison(settings: Settings, model: Path, given: bytes, places: tuple[str, str], tolerance: float) -> bool:
    """Whether they agree: integers exactly, and floats within `tolerance`."""
    first, second = (
        _on_server(settings, model, given, at) if "://" in at else _here(settings, model, given, at) for at in places
    )
    outlines = (
        [(layer["name"], y.shape, y.dtype) for layer, y in zip(run.layers, run.values, strict=True)]
        for run in (first, second)
    )
    if next(outlines) != next(outlines):
        raise InvalidRequestError("the two have different layers, so their files or their versions of opserve differ")
    table = Table("layer", "operator", "shape", "differing", "by at most", first.where, second.where, box=None)
    totals, parted = [sum(layer["ms"] for layer in run.layers) for run in (first, second)], None
    for a, b, *layers in zip(first.values, second.values, first.layers, second.layers, strict=True):
        share, most = _difference(a, b, tolerance)
        times = (
            f"{layer['ms']:.3f} ms {layer['ms'] / total:4.0%}" for layer, total in zip(layers, totals, strict=True)
        )
        name, shape = layers[0]["name"], "×".join(map(str, a.shape))
        table.add_row(
            escape(name), layers[0]["operator"], shape, f"{share:.2%}" if share else "", f"{most:.3g}", *times
        )
        parted = parted or (
            share and f"They first differ at {name}, in {share:.2%} of its values, by up to {most:.3g}."
        )
    table.add_row("all", "", "", "", "", *(f"{total:.3f} ms" for total in totals))
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
    print(parted or f"All {len(first.layers)} layers agree.")
    return not parted


def _difference(a: Array, b: Array, tolerance: float) -> tuple[float, float]:
    """The share of values that differ, and the greatest difference."""
    x, y = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(invalid="ignore"):
        gaps = np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.nan_to_num(abs(x - y), nan=np.inf, posinf=np.inf))
    share = max(tolerance, 2 * float(np.finfo(a.dtype).eps)) if a.dtype.kind == "f" and tolerance else 0
    allowed = share * abs(y[np.isfinite(y)]).max(initial=0)
    return np.count_nonzero(gaps > allowed) / max(gaps.size, 1), gaps.max(initial=0)


def _here(settings: Settings, model: Path, given: bytes, backend: str) -> _Run:
    unlimited = dict.fromkeys(("max_output_bytes", "max_work"), 1 << 60)
    jobs = Jobs(settings.model_copy(update=unlimited))
    body = Body(memoryview(given), parameters=[("backend", backend), ("encoding", "binary")])
    reply = Models(jobs).layers(jobs.engine.load(model), body).run(body, Account())
    return _read("", b"".join(reply.parts), reply.headers.get(JSON_LENGTH))


def _on_server(settings: Settings, model: Path, given: bytes, address: str) -> _Run:
    url, _, backend = address.partition("#")
    query = urlencode({"encoding": "binary"} | ({"backend": backend} if backend else {}))
    key = settings.api_key and settings.api_key.get_secret_value()
    headers = {"Authorization": f"Bearer {key}".encode().decode("latin-1")} if key else {}  # Headers hold bytes.
    request = urllib.request.Request(f"{url.rstrip('/')}/v1/models/{quote(model.stem)}/layers?{query}", given, headers)
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as reply:
            return _read(f"{request.host} ", reply.read(), reply.headers[JSON_LENGTH])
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
    return _Run(escape(f"{host}{reply['backend']} ({reply['device']})"), reply["layers"], values)
