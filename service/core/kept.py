"""Tensors that clients leave on the server, so that weights cross the network once."""

import hashlib

import orjson

from engine.runtime.cache import Cache
from schemas import Tensor, TensorInfo
from schemas.errors import quote
from service.core.errors import UnknownRefError
from service.core.settings import Settings


class KeptTensors:
    """A ref is a hash of metadata and bytes, so it is the same on every replica."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.cache: Cache[Tensor] = Cache(settings.max_kept_bytes)

    def check_capacity(self, info: TensorInfo, field: str | None = None) -> None:
        self._settings.enforce("max_kept_bytes", _weight(info), "keeping the tensor takes {} bytes", field)

    def keep(self, tensor: Tensor) -> str:
        storage = tensor.storage.copy()  # A view would keep the whole body of its request.
        storage.flags.writeable = False  # So plans can share it as it is.
        digest = hashlib.sha256(orjson.dumps(tensor.info.to_json(), option=orjson.OPT_SORT_KEYS))
        digest.update(storage.reshape(-1).view("u1").data)
        ref = digest.hexdigest()
        self.cache.put(ref, Tensor.wrap(tensor.info, storage), _weight(tensor.info))
        return ref

    def find(self, ref: str) -> Tensor:
        if (tensor := self.cache.get(ref)) is None:
            raise _unknown(ref)
        return tensor

    def drop(self, ref: str) -> None:
        if not self.cache.remove(ref):
            raise _unknown(ref)


def _weight(info: TensorInfo) -> int:
    """With its metadata, so that a flood of tiny tensors is bounded too."""
    return info.nbytes + 4096 + (128 * info.quantization.channels if info.quantization else 0)


def _unknown(ref: str) -> UnknownRefError:
    return UnknownRefError(f'no tensor is kept as {quote(ref)}; send it inline with "keep": true', "ref")
