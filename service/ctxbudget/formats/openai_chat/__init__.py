"""OpenAI Chat Completions, with the extensions of the gateways and servers that copy it."""

from ctxbudget.core.conversation import Format
from ctxbudget.formats.interface import WireFormat
from ctxbudget.formats.openai_chat import edit, request, settings, usage

FORMAT = WireFormat(
    id=Format.OPENAI_CHAT,
    usage=usage,
    editor=edit.ChatEditor(),
    messages_key="messages",
    read_message=request.read_message,
    settings=settings.SETTINGS,
    # They steer the sampling. Ollama's `format` and the grammars are enforced, and never shown.
    free_keys=frozenset(
        {"logit_bias", "prediction", "audio", "modalities", "models", "options", "format"}
        | {"grammar", "json_schema", "guided_json", "guided_grammar", "guided_choice"}
        | {"structured_outputs", "chat_template", "safety_settings", "prompt_cache_key"}
    ),
    template_keys=frozenset({"chat_template", "chat_template_kwargs", "chat_template_args"}),
    body_signs=frozenset({"functions", "response_format", "tools"}),
    inner_signs=frozenset({"image_url", "tool_calls", "tool_call_id", "function", "developer"}),
    max_output_paths=(("max_completion_tokens",), ("max_tokens",), ("options", "num_predict")),
    answer_count_paths=(("n",),),
    context_window_paths=(("options", "num_ctx"),),
    thinking_budget_paths=(
        ("thinking", "budget_tokens"),
        ("reasoning", "max_tokens"),
        ("thinking_budget",),
    ),
)
