"""Protobuf requests into the engine's terms."""

from collections.abc import Iterable
from math import isfinite

from ctxbudget.core.conversation import (
    Block,
    Conversation,
    Media,
    MediaKind,
    Message,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.usage import TokenUsage
from ctxbudget.engine import ProviderError, ProviderRequest, ProviderResponse, Query
from ctxbudget.engine.reporting import ProviderAnswer
from ctxbudget.jsontext.limits import check_message_count
from ctxbudget.v1 import budget_pb2 as pb

PricingRequest = pb.DecideRequest | pb.EstimateRequest | pb.FitRequest

_ROLES = {int(each): each for each in Role}


def query(request: PricingRequest) -> Query:
    prompt, has = request.prompt, request.HasField
    content = prompt.WhichOneof("content")
    if content is None:
        raise InvalidInputError("prompt", "missing; set provider_request or conversation")
    sent = prompt.provider_request
    return Query(
        prompt=_conversation(prompt.conversation)
        if content == "conversation"
        else ProviderRequest(sent.format, sent.body),
        after_ticket=prompt.after_ticket,
        lesson=getattr(request, "lesson", b""),
        session_id=request.session_id,
        model=request.model,
        generation=request.generation,
        policy=request.policy,
        context_window=request.context_window if has("context_window") else None,
        max_output=request.max_output_tokens if has("max_output_tokens") else None,
        tool_reserve=request.tool_reserve_tokens if has("tool_reserve_tokens") else None,
        host=request.host,
        compact_at_tokens=request.compact_at_tokens if has("compact_at_tokens") else None,
        will_fit=getattr(request, "will_fit", False),
        observe=getattr(request, "observe", False),
        labels=dict(labels) if (labels := getattr(request, "labels", None)) else {},
    )


def is_assistant(purpose: int) -> bool:
    if purpose > pb.PURPOSE_OTHER or purpose < 0:
        raise InvalidInputError("purpose", f"{purpose} is not a purpose")
    return purpose <= pb.PURPOSE_ASSISTANT


def answer(request: pb.RecordUsageRequest) -> ProviderAnswer:
    match request.WhichOneof("outcome"):
        case "provider_response":
            return ProviderResponse(
                request.provider_response.format, request.provider_response.body
            )
        case "provider_error":
            return ProviderError(request.provider_error.status, request.provider_error.body)
        case "usage":
            return TokenUsage(**{field.name: count for field, count in request.usage.ListFields()})
    raise InvalidInputError("usage", "missing; set usage, provider_response or provider_error")


def _conversation(conversation: pb.Conversation) -> Conversation:
    check_message_count("prompt.conversation.messages", len(conversation.messages))
    messages = []
    for index, message in enumerate(conversation.messages):
        try:
            if message.role not in _ROLES:
                raise InvalidInputError("role", "unset or unknown")
            tokens = message.tokens if message.HasField("tokens") else None
            messages.append(Message(_ROLES[message.role], _blocks(message.blocks), tokens))
        except InvalidInputError as error:
            field = f"prompt.conversation.messages[{index}].{error.field}"
            raise InvalidInputError(field, error.cause) from None
    size = conversation.ByteSize()
    return Conversation(conversation.system, conversation.tools_json, tuple(messages), size)


def _blocks(blocks: Iterable[pb.Block]) -> tuple[Block, ...]:
    return tuple(map(_block, blocks))


def _block(block: pb.Block) -> Block:
    match block.WhichOneof("kind"):
        case "text":
            return Text(block.text)
        case "reasoning":
            return Reasoning(block.reasoning)
        case "tool_call":
            return ToolCall(block.tool_call.id, block.tool_call.name, block.tool_call.arguments)
        case "tool_result":
            return ToolResult(block.tool_result.call_id, _blocks(block.tool_result.blocks))
        case "image":
            return Media(MediaKind.IMAGE, width=block.image.width, height=block.image.height)
        case "document":
            return Media(MediaKind.DOCUMENT, pages=block.document.pages)
        case "audio":
            return Media(MediaKind.AUDIO, seconds=_seconds(block.audio))
        case "video":
            return Media(MediaKind.VIDEO, seconds=_seconds(block.video))
    raise InvalidInputError("blocks", "a block is empty, or of a kind that this release lacks")


def _seconds(clip: pb.Clip) -> float:
    if not isfinite(clip.seconds) or clip.seconds < 0:
        raise InvalidInputError("blocks", "a clip's seconds must be a number of 0 or more")
    return clip.seconds
