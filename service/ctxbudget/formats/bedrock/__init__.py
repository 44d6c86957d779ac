"""Amazon Bedrock Converse, where a block's one key names its kind."""

from ctxbudget.core.conversation import Format
from ctxbudget.formats.bedrock import edit, request, usage
from ctxbudget.formats.interface import WireFormat

FORMAT = WireFormat(
    id=Format.BEDROCK_CONVERSE,
    usage=usage,
    editor=edit.BedrockEditor(),
    messages_key="messages",
    read_message=request.read_message,
    settings=request.SETTINGS,
    free_keys=frozenset(
        {"modelId", "inferenceConfig", "guardrailConfig", "requestMetadata"}
        | {"additionalModelResponseFieldPaths"}
    ),
    body_signs=frozenset({"system", "toolConfig", "inferenceConfig"}),
    inner_signs=frozenset({"toolUse", "toolResult", "cachePoint", "reasoningText", "modelId"}),
    stored_prompt_keys=frozenset({"promptVariables"}),
    max_output_paths=(("inferenceConfig", "maxTokens"),),
    thinking_budget_paths=(
        (request.MODEL_FIELDS, "thinking", "budget_tokens"),
        (request.MODEL_FIELDS, "reasoning_config", "budget_tokens"),
    ),
    model_paths=(("modelId",), ("model",)),
)
