"""One JSON object a line. No header, path or body is ever a part of one."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

_OUR_LOGGERS = ("ctxbudget_client", "ctxbudget")
_logger = logging.getLogger("ctxbudget_client.proxy")


def log(level: int, event: str, *, error: Exception | None = None, **fields: Any) -> None:
    _logger.log(level, event, exc_info=error, extra={"fields": fields})


def log_to(handler: logging.Handler) -> None:
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line: dict[str, Any] = {"time": when, "level": record.levelname.lower()}
        # A library's words and an exception's may quote a request, so only their place is given.
        if record.name.partition(".")[0] in _OUR_LOGGERS:
            line["event"] = record.getMessage()
            line.update(getattr(record, "fields", {}))
        else:
            line["event"] = f"message from {record.name}, {record.filename}:{record.lineno}"
        kind, _, trace = record.exc_info or (None, None, None)
        if kind:
            frames = traceback.extract_tb(trace)
            line["error"] = kind.__name__
            line["stack"] = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
        return json.dumps(line, default=str)
