"""Gemini generateContent, in camelCase or snake_case, and with the SDKs' `config`."""

from ctxbudget.core.conversation import Format
from ctxbudget.formats.gemini import edit, request, usage
from ctxbudget.formats.gemini.pairing import pair_by_position
from ctxbudget.formats.interface import WireFormat

FORMAT = WireFormat(
    id=Format.GEMINI,
    usage=usage,
    editor=edit.GeminiEditor(),
    messages_key="contents",
    read_message=request.read_message,
    settings=request.SETTINGS,
    free_keys=request.FREE_KEYS,
    inner_signs=frozenset({"functionCall", "functionResponse"}),
    pair_results=pair_by_position,
    max_output_paths=request.in_config("maxOutputTokens"),
    answer_count_paths=request.in_config("candidateCount"),
    thinking_budget_paths=request.in_config("thinkingConfig", "thinkingBudget"),
    media_detail_paths=request.in_config("mediaResolution"),
    lone_message=True,
)
