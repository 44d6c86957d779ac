"""A message with its tool results as the texts that an editor shortens, and so that refs name."""

from msgspec.structs import replace

from ctxbudget.core.conversation import Caveat, Message, Opaque, Text, ToolResult
from ctxbudget.formats.requests import RequestPrompt
from ctxbudget.jsontext.decoding import decode


def with_result_texts(prompt: RequestPrompt, index: int) -> Message:
    """For a message that has been priced, and so is known to be valid."""
    sent, editor = decode(prompt.messages[index], 2), prompt.wire_format.editor
    message = prompt.wire_format.read_message(sent)
    texts = editor.result_texts(sent) if editor and isinstance(sent, dict) else []
    if not texts:
        return message
    blocks = list(message.blocks)
    results = {n: block for n, block in enumerate(blocks) if isinstance(block, ToolResult)}
    if len(results) == len(texts):
        for (place, result), text in zip(results.items(), texts, strict=True):
            blocks[place] = replace(result, blocks=(Text(text),))
    else:
        # Such as the output of each command of a shell, or of a tool that the provider ran.
        blocks += [Opaque(Caveat.SERVER_TOOLS, text) for text in texts]
    return replace(message, blocks=tuple(blocks))
