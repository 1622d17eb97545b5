"""opserve, but each buffer for a body comes filled with a whole request of another client's."""

import numpy as np

from service.cli.app import app
from service.http import bodies

OTHERS_REQUEST = b'{"inputs": {"input": {"data_type": "U8", "data": [231]}}}'


def poisoned(shape):
    (length,) = shape
    return np.frombuffer(bytearray(OTHERS_REQUEST.ljust(length)[:length]), np.uint8)


bodies.allocate = poisoned
app()
