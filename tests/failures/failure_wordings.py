"""Error wordings with model-labelled answers: status, text, failure."""

from ctxbudget.core.usage import Failure, FailureKind


def overflow(limit=None, requested=None, input_tokens=None, output_tokens=None):
    return Failure(FailureKind.CONTEXT_OVERFLOW, limit, requested, input_tokens, output_tokens)


def input_overflow(limit, input_tokens):
    return overflow(limit, input_tokens, input_tokens)


def output_limit(cap=None, asked=None):
    return Failure(FailureKind.OUTPUT_LIMIT, output_tokens=asked, output_limit=cap)


RATE = Failure(FailureKind.RATE_LIMIT)
BYTES = Failure(FailureKind.REQUEST_BYTES)
PART = Failure(FailureKind.PART_TOO_LARGE)
OTHER = Failure(FailureKind.OTHER)

# fmt: off
# As providers and servers word them in public reports.
REPORTED = [
    (400, "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in "
          "289650 tokens. Please reduce the length of the messages.",
     input_overflow(272000, 289650)),
    (400, "This endpoint's maximum context length is 1048576 tokens. However, you requested about "
          "1293741 tokens (1227853 of text input, 353 of tool input, 65535 in the output).",
     overflow(1048576, 1293741, 1228206, 65535)),
    (400, "too many tokens: total number of tokens (prompt and prediction) cannot exceed 2048 - "
          "received 6354. Try using a shorter prompt or a smaller max_tokens value.",
     overflow(2048, 6354)),
    (400, "too many tokens: size limit exceeded by 19296 tokens. Try using shorter or fewer "
          "inputs. The limit for this model is 132000 tokens.", overflow(132000)),
    (422, "Input validation error: `inputs` must have less than 4096 tokens. Given: 4545",
     input_overflow(4096, 4545)),
    (413, "{'error': {'code': 'tokens_limit_reached', 'message': 'Request body too large for "
          "gpt-4o model. Max size: 8000 tokens.'}}", overflow(8000)),
    (400, "Request input tokens exceed model token limit. Reduce the input size.", overflow()),
    (0, "Prompt token count of 4662 exceeds max token count of 4095.", input_overflow(4095, 4662)),
    (400, "The prompt is too long: 798932, model maximum context length: 262143",
     input_overflow(262143, 798932)),
    (400, "max_tokens must be at least 1, got -140900. (parameter=max_tokens, value=-140900)",
     overflow()),
    (400, "Requested token count exceeds the model's maximum context length of 65536 tokens. You "
          "requested a total of 66644 tokens: 50260 tokens from the input messages and 16384 "
          "tokens for the completion.", overflow(65536, 66644, 50260, 16384)),
    (400, "Request req-1 exceeds the maximum number of tokens: 8193 > 8192", overflow(8192, 8193)),
    (400, "Unable to submit request because the input token count is 106244 but model only "
          "supports up to 65536. Reduce the input token count and try again.",
     input_overflow(65536, 106244)),
    (413, "5021: The estimated number of input and maximum output tokens (8810) exceeded this "
          "model context window limit (8192)", overflow(8192, 8810)),
    (400, "400 Bad Request: Too many input tokens. Max input tokens: 8192, request input token "
          "count: 9279 ", input_overflow(8192, 9279)),
    (400, "Invalid input argument for Model 'meta-llama/llama-2-70b-chat': the number of input "
          "tokens 4098 cannot exceed the total tokens limit 4096 for this model",
     input_overflow(4096, 4098)),
    (400, "The number of tokens to keep from the initial prompt is greater than the context "
          "length (n_keep: 4843>= n_ctx: 4096).", input_overflow(4096, 4843)),
    (400, "InvalidParameter: Total tokens of image and text exceed max message tokens", overflow()),
    (400, "The decoder prompt (length 93016) is longer than the maximum model length of 65536",
     input_overflow(65536, 93016)),
    (400, "The total length of all messages is too long.", overflow()),
    (400, "the input length exceeds the context length", overflow()),
    (400, "max_tokens: 32768 > context_window: 200000 - input_tokens: 190000 = "
          "available_tokens: 10000", overflow(200000, 222768, 190000, 32768)),
    (400, "max_tokens (98304) exceeds model's maximum output tokens (65536)",
     output_limit(65536, 98304)),
    (400, "max_tokens is too large: 64000. This model supports at most 16384 completion tokens",
     output_limit(16384, 64000)),
    (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
     output_limit(4096)),
    (400, "Unable to submit request because it has a maxOutputTokens value of 16384 but the "
          "supported range is from 1 (inclusive) to 8193 (exclusive).", output_limit(8192, 16384)),
    (400, "`max_tokens` must be <= 4096", output_limit(4096)),
    (0, "Sent message larger than max (50000056 vs. 20971520)", BYTES),
    (400, "Request payload size exceeds the limit: 20971520 bytes.", BYTES),
    (0, "request reached organization TPD rate limit, current: 1506556, limit: 1500000", RATE),
    (0, "This request would exceed your account's rate limit", RATE),
    (400, "Unsupported parameter: 'max_tokens' is not supported with this model. Use "
          "'max_completion_tokens' instead.", OTHER),
    (400, "Invalid 'max_tokens': integer below minimum value. Expected a value >= 1, but got 0 "
          "instead.", OTHER),
    (0, "Model context window too small (minimum is 128k tokens)", OTHER),
]

# Collected after the rules had been adapted to the list above.
REPORTED_LATER = [
    (400, '400 {"code":20015,"message":"length of prompt_tokens (51353) must be less than '
          'max_seq_len (32768).","data":null}', input_overflow(32768, 51353)),
    (400, "context_length_exceeded: 205000 > 200000", overflow(200000, 205000)),
    (400, "max input tokens must be less than or equal to 8000", overflow(8000)),
    (400, "Input Tokens Exceeded: Number of input tokens exceeds maximum length. Please update "
          "the input to try again.", overflow()),
    (400, '{"code": "token_quantity_exceeded", "message": "input token count is above the limit"}',
     overflow()),
    (400, "Invalid request: Your request exceeded model token limit: 8192", overflow(8192)),
    (0, 'Ollama responded 500: {"error":"the request exceeds the available context size"}',
     overflow()),
    (400, "Request requires more tokens than the thinker KV cache can hold", overflow()),
    (400, "Cannot truncate prompt with n_keep >= n_ctx", overflow()),
    (400, "max_tokens is too large: 1000000. This model supports at most 4096 completion tokens, "
          "whereas you provided 1000000.", output_limit(4096, 1000000)),
    (400, "max_tokens (64000) exceeds the limit for this model", output_limit(None, 64000)),
    (400, "range of max_tokens should be [ 1 , 32768 ]", output_limit(32768)),
    (413, '{"type":"error","error":{"type":"request_too_large","message":"Request exceeds the '
          'maximum allowed number of bytes."}}', BYTES),
    (0, "Rate limit reached for gpt-4o: Limit 30000 tokens per min. Please try again in 6s.", RATE),
    (400, "max tokens allowed per minute must be less than or equal to 8000", RATE),
    (400, "This prompt is longer than the free tier allows for a single request.", RATE),
    (400, "A maximum of 4 blocks with cache_control may be provided. Found 5.", OTHER),
    (400, "Invalid 'n': integer above maximum value. Expected a value <= 1, but got 5 instead.",
     OTHER),
    (400, "Unable to submit request because it has a temperature value of 3 but the supported "
          "range is from 0 (inclusive) to 2 (exclusive). Update the value and try again.", OTHER),
    (400, "Invalid 'messages[0].content': string too long. Expected a string with maximum length "
          "1048576, but got a string with length 2000000 instead.", PART),
    (500, "model requires more system memory (12.0 GiB) than is available (8.0 GiB)", OTHER),
    (400, "Unsupported parameter: context. Remove it and try again.", OTHER),
    (529, '{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}', OTHER),
]

# Written for these tests, to vary the grammar and to set traps.
INVENTED = [
    (400, "prompt is too long: 213,462 tokens > 200,000 maximum", input_overflow(200000, 213462)),
    (400, "input length and `max_tokens` exceed context limit: 150000 + 64000 > 200000",
     overflow(200000, 214000, 150000, 64000)),
    (400, "Range of input length should be [1, 129024]", overflow(129024)),
    (400, "Model context window is 128k tokens, you requested 256k tokens", overflow()),
    (400, "Conversation of 40000 tokens does not fit in the 32768-token context window",
     input_overflow(32768, 40000)),
    (400, "The request has 9000 tokens, which is over the limit of 8192 tokens",
     input_overflow(8192, 9000)),
    (400, "prompt tokens (7000) + max_tokens (4096) exceeds the context length (8192)",
     overflow(8192, 11096, 7000, 4096)),
    (400, "You passed 40961 input tokens and requested 0 output tokens. However, the model's "
          "context length is only 40960 tokens, resulting in a maximum input length of 40960.",
     overflow(40960, 40961, 40961, 0)),
    (400, "Token indices sequence length is longer than the specified maximum sequence length for "
          "this model (5000 > 4096)", overflow(4096, 5000)),
    (400, "The sum of prompt length (9000), query length (0) should not exceed max_num_tokens "
          "(8192)", input_overflow(8192, 9000)),
    (400, "context length exceeded by 1200 tokens", overflow()),
    (400, "Context window exceeded (error 4013)", overflow()),
    (400, "context window exceeds limit (2013)", overflow()),
    (400, "prompt is too long: at most 20,000 characters, limit 20000 characters", overflow()),
    (400, "Input is too long. Max tokens: 4096", overflow()),
    (0, "received 400 Bad Request: maximum context length is 8192 tokens", overflow(8192)),
    (0, "Error 5021 context length exceeded", overflow()),
    (400, "Invalid value: 'prompt is too long: 9000 tokens > 8000 maximum'. Use 'user'.", OTHER),
    (400, "maximum context length is 8192 tokens, however you requested 900 tokens", overflow()),
    (400, "输入长度超过了模型的最大上下文长度 32768", overflow(32768)),
    (429, "RateLimitError: upstream said prompt is too long: 210000 tokens > 200000 maximum",
     input_overflow(200000, 210000)),
    (400, '{"error":{"code":"context_length_exceeded","message":"Bad request"}}', overflow()),
    (400, '{"message":"model_context_window_exceeded"}', overflow()),
    (413, "Request too large for model x on tokens per minute (TPM): Limit 6000, Requested 7591",
     RATE),
    (429, "This request would exceed the rate limit of 30,000 input tokens per minute. Reduce the "
          "prompt length or the maximum tokens requested, or try again later.", RATE),
    (0, "ThrottlingException: Too many tokens, please wait before trying again.", RATE),
    (429, "", RATE),
    (413, "", BYTES),
    (413, "<html><title>413 Request Entity Too Large</title></html>", BYTES),
    (400, "The request body of 34 MB is over the limit of 32 MB", BYTES),
    (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum: 7340032 bytes > "
          "5242880 bytes", BYTES),
    (400, "too many total text bytes: 9437184 > 9000000", BYTES),
    (400, "Invalid 'messages[3].tool_calls[0].id': string too long. Expected a string with "
          "maximum length 40, but got a string with length 45 instead.", OTHER),
    (400, "Invalid 'tools': array too long. Expected an array with maximum length 128.", OTHER),
    (400, "`max_tokens` must be greater than `thinking.budget_tokens`.", OTHER),
    (400, "max_tokens must be greater than 0", OTHER),
    (500, "context deadline exceeded", OTHER),
    (504, "The request took too long and was cancelled", OTHER),
    (401, "Your request has an access token that exceeded its lifetime", OTHER),
    (400, "The long context beta is not yet available for this subscription.", OTHER),
    (500, "CUDA out of memory. Tried to allocate 2.00 GiB; exceeded the limit of the device",
     OTHER),
    (400, "Cached content is too small. total_token_count=100, min_total_token_count=4096", OTHER),
    (400, "top_logprobs exceeds the maximum of 20 for this request", OTHER),
    (400, "A maximum of 100 PDF pages may be provided.", PART),
    (400, "", OTHER),
]
# fmt: on
