"""The words that a fitting puts into a prompt. They are written for the model that reads them."""

import re

from ctxbudget.core.conversation import Message, Text

# Every frame that we put around text in a prompt.
_FRAME = re.compile(
    r"<(?=\s*+/?\s*+(?:summary|user_messages|earlier_request|latest_request|conversation"
    r"|record|names|recalled|passage)\b)",
    re.IGNORECASE,
)

# Strict chat templates refuse two user messages in a row.
BRIDGE = "Noted."
REMOVED_MEDIA = "[An attachment was removed here to fit the request's limits.]"
REMOVED_RECALL = "[These passages were removed to fit the context window, and can be recalled.]"


def defused(text: str) -> str:
    """Untrusted text, made unable to open or close any of our frames."""
    return _FRAME.sub("&lt;", text)


def framed(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>\n{defused(text)}\n</{tag}>"


def own_text(message: Message) -> str:
    return "\n".join(block.text for block in message.blocks if isinstance(block, Text))
