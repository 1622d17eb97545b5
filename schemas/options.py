"""What a request may choose besides its operator's descriptor."""

from schemas.base import Choice


class BackendName(Choice):
    """Where to run. `auto` takes whichever is faster; a named back end runs the request or refuses it."""

    AUTO = "auto"
    CPU = "cpu"
    OPENCL = "opencl"
    REFERENCE = "reference"


class Precision(Choice):
    """The floats to compute in. A device without F16 arithmetic runs F32 instead, and the reply says which ran."""

    F32 = "F32"
    F16 = "F16"


class Encoding(Choice):
    """The form of a tensor's values on the wire."""

    JSON = "json"
    BASE64 = "base64"
    BINARY = "binary"
