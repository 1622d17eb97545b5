"""Ends with status 0 if the server that the OPSERVE_* variables describe is ready.

It imports nothing of opserve, which would take a small board seconds each time.
"""

import os
import socket
import ssl
import sys
from http.client import HTTPConnection, HTTPException

_SECONDS = 4
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def connect() -> socket.socket:
    if path := os.environ.get("OPSERVE_UDS"):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_SECONDS)
        connection.connect(path)
    else:
        host, port = os.environ.get("OPSERVE_HOST") or "127.0.0.1", int(os.environ.get("OPSERVE_PORT") or 8000)
        connection = socket.create_connection((_LOOPBACK.get(host, host), port), _SECONDS)
    if not os.environ.get("OPSERVE_TLS_CERT"):
        return connection
    # The certificate is for the server's public name, and nothing secret is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(connection)


def trouble() -> str | None:
    http = HTTPConnection("localhost")
    try:
        http.sock = connect()
        http.request("GET", "/health/ready")
        reply = http.getresponse()
        return None if reply.status == 200 else f"{reply.status}: {reply.read().decode()}"
    except (OSError, HTTPException) as error:
        return f"no answer: {error}"


if __name__ == "__main__":
    sys.exit(trouble())
