"""What a request may choose besides its operator's descriptor."""

from schemas.base import Choice


class BackendName(Choice):
    """Where to run. `auto` takes whichever is faster; a named back end runs the request or refuses it."""

    AUTO = "auto"
    CPU = "cpu"
    OPENCL = "opencl"
    REFERENCE = "reference"


class Encoding(Choice):
    """The form of a tensor's values on the wire."""

    JSON = "json"
    BASE64 = "base64"
    BINARY = "binary"
