"""The tool with which a model reads what was removed from its conversation."""

from typing import Any

from ctxbudget_client._types import Format

_DESCRIPTION = (
    "Search the earlier part of this conversation that was removed to fit the context window, and "
    "read the passages found. Give a query of a few distinctive words, or a ref from a note to "
    "read on from there."
)


# Frameworks show this docstring to the model. The result is a placeholder: where history has been
# removed, Fit puts the passages in its place in the next request.
def recall_history(query: str = "", ref: str = "") -> str:
    """Search the earlier part of this conversation that was removed to fit the context window, and
    read the passages found. Give a query of a few distinctive words, or a ref from a note to read
    on from there.

    Args:
        query: Words, names or paths to look for.
        ref: A ref from a note or from an earlier recall.
    """
    return "Nothing has been removed from this conversation, so there is nothing to recall."


def recall_tool(format: Format) -> Any:
    """The definition of `recall_history`, as a dict for a request's list of tools.

    When the model calls it, answer with `recall_history(**arguments)`, as for any other tool.
    """
    named = {"name": "recall_history", "description": _DESCRIPTION}
    properties = {
        "query": {"type": "string", "description": "Words, names or paths to look for."},
        "ref": {"type": "string", "description": "A ref from a note or from an earlier recall."},
    }
    schema = {"type": "object", "properties": properties}
    match Format(format):
        case Format.OPENAI_CHAT:
            return {"type": "function", "function": {**named, "parameters": schema}}
        case Format.OPENAI_RESPONSES:
            return {"type": "function", **named, "parameters": schema, "strict": False}
        case Format.ANTHROPIC_MESSAGES:
            return {**named, "input_schema": schema}
        case Format.GEMINI:
            return {"functionDeclarations": [{**named, "parameters": schema}]}
        case Format.BEDROCK_CONVERSE:
            return {"toolSpec": {**named, "inputSchema": {"json": schema}}}
