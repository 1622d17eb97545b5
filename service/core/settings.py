"""Every setting. Each is a flag of `opserve serve` and an `OPSERVE_*` variable, and is listed in docs/serving.md."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, DirectoryPath, Field, FilePath, PositiveInt, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from engine import Engine
from schemas import InvalidRequestError
from schemas.errors import quote
from schemas.options import BackendName, Precision
from schemas.tensor_info import MAX_RANK
from service.core.errors import TooLargeError

_LOCAL_ENDPOINT = re.compile(r"ipc://.+|tcp://(127(\.[0-9]{1,3}){3}|localhost|\[::1\]):([0-9]+|\*)")

Size = Annotated[ByteSize, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=86400)]


def _mebibytes(count: int) -> ByteSize:
    return ByteSize(count << 20)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OPSERVE_", env_ignore_empty=True, frozen=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: Annotated[int, Field(ge=0, le=65535)] = Field(8000, description="The port to listen on; 0 takes a free one.")
    uds: Path | None = Field(None, description="A Unix socket to listen on instead.")
    backend: BackendName = Field(
        BackendName.AUTO, description="Where requests run unless they say: auto, cpu, opencl or reference."
    )
    precision: Precision = Field(
        Precision.F32, description="F16 permits half arithmetic, on a device that has it, unless requests say F32."
    )
    threads: PositiveInt | None = Field(
        None, description="Threads for kernels; by default the cores that the process may use."
    )
    isa: str | None = Field(None, description="The best instruction set to use, such as avx2, neon or baseline.")
    opencl_device: str | None = Field(
        None,
        description="An OpenCL device by its number in `opserve doctor`, or by a part of its name; by default the "
        "best.",
    )
    cache_dir: Path | None = Field(
        None, description="Where OpenCL's compiled programs and tuning are kept; by default ~/.cache/opserve."
    )
    models: DirectoryPath | None = Field(
        None, description="A folder of models, graph files and task files to serve, each under its file's stem."
    )
    detector: str | None = Field(
        None,
        description="The model behind /v1/vision/detection; by default the folder's only detector.",
    )
    zmq: str | None = Field(
        None,
        description="An endpoint for Frigate's ZeroMQ detector, such as tcp://127.0.0.1:5555 or ipc:///run/detector.",
    )
    shared_memory: bool = Field(
        False,
        description="Let /v2 clients name files in /dev/shm, which the server then reads and writes: true or false.",
    )

    api_key: SecretStr | None = Field(
        None,
        description="A key that requests must send as `Authorization: Bearer`. Other users can see a flag, so "
        "prefer the variable.",
    )
    api_key_file: FilePath | None = Field(
        None, description="A file with a key on each line that does not start with #. It is read again when it changes."
    )
    allowed_origins: str = Field(
        "",
        description="Web origins, separated by commas, whose pages may call the server. With no key, it answers "
        "to their names too.",
    )
    tls_cert: FilePath | None = Field(None, description="A PEM certificate chain, which turns on HTTPS.")
    tls_key: FilePath | None = Field(None, description="The certificate's private key, unless its own file holds it.")

    max_body_bytes: Size = Field(_mebibytes(64), description="The largest body, as sent and as inflated.")
    max_metadata_bytes: Size = Field(
        _mebibytes(1), description="The most JSON in a request besides its tensors' values."
    )
    max_image_pixels: PositiveInt = Field(50_000_000, description="The largest picture to decode.")
    max_output_bytes: Size = Field(
        _mebibytes(256), description="The largest reply, counted at the most that its encoding can take."
    )
    max_rank: Annotated[int, Field(ge=1, le=MAX_RANK)] = Field(
        MAX_RANK, description="The highest rank of an input, and the deepest nesting of its data."
    )
    max_work: PositiveInt = Field(
        20_000_000_000, description="The most elementary operations in a request, as estimated from its metadata."
    )
    max_bytes_in_flight: Size = Field(
        _mebibytes(512), description="Memory for all requests together: bodies, parsed values, outputs and replies."
    )
    max_kept_bytes: Size = Field(_mebibytes(128), description="Memory for kept tensors.")
    max_model_bytes: Size = Field(
        _mebibytes(96),
        description="Memory for the plans of models and graphs, besides the latest plan of each model in the folder.",
    )
    max_queue: Annotated[int, Field(ge=0)] = Field(
        128, description="How many requests may wait for memory or a thread."
    )
    max_connections: PositiveInt = Field(
        512,
        description="How many connections may be open. A new one then takes the place of one that is idle or has "
        "shown no key.",
    )

    queue_timeout: Seconds = Field(30, description="Seconds from a request's arrival by which its work must start.")
    transfer_timeout: Seconds = Field(
        30, description="Seconds that a client has to send its headers, to send its body, and to take the reply."
    )
    drain_delay: Annotated[int, Field(ge=0, le=3600)] = Field(
        0, description="Seconds to go on serving after SIGTERM while not ready, so that a load balancer can notice."
    )
    drain_timeout: Annotated[int, Field(ge=1, le=3600)] = Field(
        25, description="Seconds that requests in flight then have to finish."
    )
    log_level: Literal["info", "warning", "error"] = Field(
        "info", description="info logs every request, and warning only those that fail."
    )

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Flags that were given, over the environment."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise InvalidRequestError.from_pydantic(error) from None

    def engine(self) -> Engine:
        return Engine(
            self.backend,
            self.threads,
            self.isa,
            precision=self.precision,
            opencl_device=self.opencl_device,
            cache_dir=self.cache_dir,
            prepared_bytes=self.max_kept_bytes,
            models=self.models,
            model_bytes=self.max_model_bytes,
        )

    @property
    def origins(self) -> list[str]:
        return [origin.rstrip("/").lower() for origin in self.allowed_origins.replace(",", " ").split()]

    def enforce(self, limit: str, amount: int, what: str, field: str | None = None) -> None:
        """Refuse an `amount` past the setting named `limit`. `what` describes it, with {} for the amount."""
        if amount > (most := getattr(self, limit)):
            raise TooLargeError(f"{what.format(f'{amount:,}')}, and OPSERVE_{limit.upper()} is {int(most):,}", field)

    def check_rank(self, rank: int, field: str) -> None:
        if rank > self.max_rank:
            raise InvalidRequestError(f"expected rank {self.max_rank} at most, got {rank}", field)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise InvalidRequestError("a private key needs its certificate", "tls_cert")
        if self.zmq and not self.zmq.startswith(("tcp://", "ipc://")):
            raise InvalidRequestError(f"expected tcp://ADDRESS:PORT or ipc://PATH, got {quote(self.zmq)}", "zmq")
        if self.zmq and (self.api_key or self.api_key_file) and not _LOCAL_ENDPOINT.fullmatch(self.zmq):
            raise InvalidRequestError(
                "this protocol has no key, so a server with one takes only ipc:// or a loopback address", "zmq"
            )
        return self
