"""The recall tool as an MCP server over stdio.

Its result is a placeholder, which Fit replaces on the way to the model, so it holds no state and
needs no connection. Agents start it with every session and wait for it, and for one constant answer
the MCP SDK would add a second and a dozen packages.
"""

import json
from importlib.metadata import version
from typing import IO, Any

from ctxbudget_client import Format, recall_history, recall_tool

# The newest first. What we use is the same in all.
_PROTOCOL_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602


def serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    for line in requests:
        if line.strip() and (answer := _answer(line)):
            answers.write(json.dumps({"jsonrpc": "2.0"} | answer).encode() + b"\n")
            answers.flush()


def _answer(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {"id": None} | _error(_PARSE_ERROR, "the line is not JSON")
    if not isinstance(message, dict):
        return {"id": None} | _error(_INVALID_REQUEST, "a request must be an object")
    if "id" not in message or "method" not in message:
        return None  # a notification, or an answer
    params = message.get("params")
    outcome = _outcome(message["method"], params if isinstance(params, dict) else {})
    return {"id": message["id"]} | outcome


def _outcome(method: object, params: dict[str, Any]) -> dict[str, Any]:
    tool = recall_tool(Format.ANTHROPIC_MESSAGES)
    result: dict[str, Any]
    match method:
        case "initialize":
            asked = params.get("protocolVersion")
            result = {
                "protocolVersion": asked if asked in _PROTOCOL_VERSIONS else _PROTOCOL_VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "ctxbudget", "version": version("ctxbudget-client")},
            }
        case "ping":
            result = {}
        case "tools/list":
            listed = {
                "name": tool["name"],
                "description": tool["description"],
                "inputSchema": tool["input_schema"],
                # So that agents need not ask the user before they call it.
                "annotations": {"readOnlyHint": True, "openWorldHint": False},
            }
            result = {"tools": [listed]}
        case "tools/call" if params.get("name") == tool["name"]:
            result = {"content": [{"type": "text", "text": recall_history()}]}
        case "tools/call":
            return _error(_INVALID_PARAMS, f"the only tool is {tool['name']}")
        case _:
            return _error(_NO_SUCH_METHOD, "no such method")
    return {"result": result}


def _error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}
