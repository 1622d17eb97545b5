"""`opserve run`: what the server would do with one body, and no server."""

import sys
from collections.abc import Sequence
from pathlib import Path

from engine.operators.registry import find_operator
from schemas import InvalidRequestError
from schemas.errors import quote
from service.core.jobs import Account, Jobs
from service.core.settings import Settings
from service.protocols.v1.calls import Calls
from service.wire.body import Body
from service.wire.replies import FileType


def run_on_file(
    settings: Settings, target: str, contents: bytes, parameters: Sequence[str], output: Path | None
) -> None:
    """`target` is an operator's name, or a model's file."""
    for parameter in parameters:
        if "=" not in parameter:
            raise InvalidRequestError(f"expected NAME=VALUE, got {quote(parameter)}")
    body = Body(memoryview(contents), parameters=[parameter.partition("=")[::2] for parameter in parameters])
    file_type = FileType.__members__.get(output.suffix[1:].upper()) if output else None
    calls = Calls(Jobs(settings))
    if Path(target).suffix:
        draft = calls.run_model(calls.jobs.engine.load(target), file_type, body)
    else:
        draft = calls.run_operator(find_operator(target), file_type, body)
    reply = draft.finish().run(body, Account())
    if output:
        output.write_bytes(b"".join(reply.parts))
    else:
        sys.stdout.buffer.writelines([*reply.parts, b"\n"])
