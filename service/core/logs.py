"""One JSON object per line, on standard error."""

import logging
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

_logger = logging.getLogger("opserve")
_LEVELS = {logging.INFO: "info", logging.WARNING: "warning"}


def configure(level: str) -> None:
    """Send all that libraries log or warn of the same way."""
    logging.basicConfig(level=logging.WARNING, handlers=[_Forwarder()], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())


def log(level: int, message: str, **fields: Any) -> None:
    """Writes by itself, since a record of the logging module costs more than a small request's kernel."""
    if _logger.isEnabledFor(level):
        line = {"time": datetime.now(UTC), "level": _LEVELS.get(level, "error"), "message": message, **fields}
        with suppress(OSError):  # A full disk must not fail a request.
            sys.stderr.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z).decode())


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        trace = {"traceback": "".join(traceback.format_exception(*record.exc_info))} if record.exc_info else {}
        log(record.levelno, record.getMessage().strip(), source=record.name, **trace)
