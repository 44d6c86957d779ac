"""Whether the messages that were appended to a cut request call for passages."""

from ctxbudget.core.conversation import Text, ToolCall
from ctxbudget.pricing import Priced
from ctxbudget.recall.frames import frame_of
from ctxbudget.recall.tools import RECALL_TOOL, is_recall


def is_recall_due(appended: Priced) -> bool:
    """An ordinary step of an agent, a call and its result, is told without parsing either."""
    prompt = appended.prompt
    for index, price in enumerate(appended.prices):
        if price.opens_turn or (
            price.calls and RECALL_TOOL.encode() in bytes(prompt.messages[index])
        ):
            for block in prompt.parse_message(index).blocks:
                if isinstance(block, ToolCall) and is_recall(block.name):
                    return True
                if isinstance(block, Text) and price.opens_turn and not frame_of(block.text):
                    return True
    return False
