"""The entries of the Open Inference Protocol."""

from typing import Any

from pydantic import BaseModel, Field, RootModel

from service.protocols.open_inference.metadata import DATATYPES
from service.protocols.open_inference.regions import Registration
from service.protocols.openapi.parts import BYTES, NAME, Entry, Paths, in_path

TAG = "open inference"


class InferenceError(BaseModel):
    error: str


class TensorMetadata(BaseModel):
    name: str
    datatype: str = Field(json_schema_extra={"enum": [*DATATYPES, "BYTES"]})
    shape: list[int]


class InferenceTensor(TensorMetadata):
    data: list[Any] | None = Field(None, description="Left out where `parameters` name binary data or shared memory.")
    parameters: dict[str, Any] | None = None


class WantedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] | None = None


class InferenceRequest(BaseModel):
    id: str | None = None
    inputs: list[InferenceTensor]
    outputs: list[WantedOutput] | None = None
    parameters: dict[str, Any] | None = Field(None, description="`backend`, `precision` and `binary_data_output`.")


class InferenceReply(BaseModel):
    id: str | None = None
    model_name: str
    outputs: list[InferenceTensor]
    parameters: dict[str, Any]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class TensorConfiguration(BaseModel):
    name: str
    data_type: str
    dims: list[int]


class ModelConfiguration(BaseModel):
    name: str
    platform: str
    max_batch_size: int
    input: list[TensorConfiguration]
    output: list[TensorConfiguration]
    parameters: dict[str, dict[str, str]]


class ModelState(BaseModel):
    name: str
    version: str
    state: str
    reason: str


class ModelIndex(RootModel[list[ModelState]]):
    pass


class RegionStatus(Registration):
    name: str


class RegionList(RootModel[list[RegionStatus]]):
    pass


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    ready: bool


class Done(BaseModel):
    pass


def add_open_inference(paths: Paths) -> None:
    def add(
        route: str, name: str, summary: str, reply: type[BaseModel], *named: Entry, takes: Entry | None = None
    ) -> None:
        paths.add(route, f"v2_{name}", TAG, summary, paths.json(reply), takes, parameters=list(named))

    add("GET /v2", "server", "Describe the server", ServerMetadata)
    add("GET /v2/health/live", "live", "Say that the server is alive", Live)
    add("GET /v2/health/ready", "ready", "Say that the server is ready", Ready)
    add("POST /v2/repository/index", "index", "List the models", ModelIndex)

    frame = {"name": "frame", "datatype": "UINT8", "shape": [1, 2, 3], "data": [0, 0, 0, 255, 255, 255]}
    binary, version = {"application/octet-stream": BYTES}, in_path("version") | {"example": "1"}
    for path, kind, named in (
        ("/v2/models/{name}", "model", [NAME]),
        ("/v2/models/{name}/versions/{version}", "version", [NAME, version]),
    ):
        add(f"GET {path}", kind, "Describe a model", ModelMetadata, *named)
        add(f"GET {path}/config", f"{kind}_config", "Describe a model as Triton does", ModelConfiguration, *named)
        add(f"GET {path}/ready", f"{kind}_ready", "Say that a model is ready", Ready, *named)
        takes, gives = paths.json(InferenceRequest, {"inputs": [frame]}) | binary, paths.json(InferenceReply) | binary
        summary = "Run a model, as Triton and KServe do"
        paths.add(f"POST {path}/infer", f"v2_{kind}_infer", TAG, summary, gives, takes, parameters=named)

    memory, region = "/v2/systemsharedmemory", in_path("region")
    add(f"GET {memory}/status", "regions", "List the regions of shared memory", RegionList)
    add(f"POST {memory}/unregister", "unregister_all", "Forget all regions of shared memory", Done)
    one = f"{memory}/region/{{region}}"
    add(
        f"POST {one}/register",
        "register",
        "Name a region of shared memory",
        Done,
        region,
        takes=paths.json(Registration),
    )
    add(f"GET {one}/status", "region", "Describe a region of shared memory", RegionList, region)
    add(f"POST {one}/unregister", "unregister", "Forget a region of shared memory", Done, region)
