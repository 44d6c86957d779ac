"""What the simulated provider and the plain harness need to know of each provider's API."""

import json

from tests.integrations import replies

_PROPERTIES = {"step": {"type": "integer"}, "command": {"type": "string"}}
_SCHEMA = {"type": "object", "properties": _PROPERTIES}
_SHELL = {"name": "shell", "description": "Run a command."}


def _arguments(step):
    return {"step": step.number, "command": step.command}


class Chat:
    """The other APIs replace what differs from this one."""

    history_key = "messages"
    settings_shown = ("tools",)  # the model is shown these ahead of the messages

    def path(self, model):
        return "/v1/chat/completions"

    def opening(self, script, model):
        """The first request."""
        messages = [{"role": "system", "content": script.system}]
        messages.append({"role": "user", "content": script.task})
        tool = {"type": "function", "function": _SHELL | {"parameters": _SCHEMA}}
        return {"model": model, "messages": messages, "tools": [tool]}

    def turn(self, step):
        """The messages that a step adds."""
        function = {"name": "shell", "arguments": json.dumps(_arguments(step))}
        call = {"id": f"call_{step.id}", "type": "function", "function": function}
        return [
            {"role": "assistant", "content": step.text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": step.result},
        ]

    def ends_with_result(self, message):
        return message["role"] == "tool"

    def output_limit(self, request):
        return request.get("max_completion_tokens") or request.get("max_tokens")

    def rendered(self, message):
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(block["text"] for block in content)
        calls = "".join(json.dumps(call["function"]) for call in message.get("tool_calls") or ())
        return f"<|im_start|>{message['role']}\n{content}{calls}<|im_end|>\n"

    def fault_of_order(self, messages):
        turns = [message for message in messages if message["role"] not in ("system", "developer")]
        if not turns or turns[0]["role"] != "user":
            return "The conversation must start with a user message."
        unanswered = set()
        for message in turns:
            if message["role"] == "tool":
                if message["tool_call_id"] not in unanswered:
                    return "A message with role 'tool' must answer a preceding tool call."
                unanswered.remove(message["tool_call_id"])
            elif unanswered:
                break
            else:
                unanswered = {call["id"] for call in message.get("tool_calls") or ()}
        return unanswered and "Each tool call must be followed by a tool message that answers it."

    def usage(self, tokens, cached, output):
        usage = {"prompt_tokens": tokens, "completion_tokens": output}
        details = {"prompt_tokens_details": {"cached_tokens": cached}}
        return usage | {"total_tokens": tokens + output} | details

    def written(self, reply, request):
        """The whole answer, and its stream's events."""
        return replies.chat(reply, request)


class _Structured(Chat):
    """An API whose messages are counted as the text in them, and paired by two keys."""

    call_key = result_key = ""

    def rendered(self, message):
        return "\n".join(_texts(message))

    def fault_of_order(self, messages):
        text = json.dumps(messages)
        if text.count(f'"{self.call_key}"') != text.count(f'"{self.result_key}"'):
            return "Each tool call must have one result."
        return None

    def ends_with_result(self, message):
        blocks = message.get("parts") or message.get("content") or [message]
        return f'"{self.result_key}"' in json.dumps(blocks[-1])


class Responses(_Structured):
    history_key, settings_shown = "input", ("instructions", "tools")
    call_key, result_key = "function_call", "function_call_output"

    def path(self, model):
        return "/v1/responses"

    def opening(self, script, model):
        tool = {"type": "function", "parameters": _SCHEMA} | _SHELL
        items = [{"role": "user", "content": script.task}]
        return {"model": model, "instructions": script.system, "input": items, "tools": [tool]}

    def turn(self, step):
        call = {"call_id": f"call_{step.id}"}
        arguments = json.dumps(_arguments(step))
        return [
            {"role": "assistant", "content": step.text},
            call | {"type": "function_call", "name": "shell", "arguments": arguments},
            call | {"type": "function_call_output", "output": step.result},
        ]

    def output_limit(self, request):
        return request.get("max_output_tokens")

    def usage(self, tokens, cached, output):
        details = {"input_tokens_details": {"cached_tokens": cached}}
        return {"input_tokens": tokens, "output_tokens": output} | details

    def written(self, reply, request):
        return replies.responses(reply, request)


class Anthropic(_Structured):
    # A change of the thinking budget voids the cache, as if the model were shown it.
    settings_shown = ("tools", "system", "thinking")
    call_key, result_key = "tool_use", "tool_result"

    def path(self, model):
        return "/v1/messages"

    def opening(self, script, model):
        messages = [{"role": "user", "content": script.task}]
        tools = [_SHELL | {"input_schema": _SCHEMA}]
        return {"model": model, "system": script.system, "messages": messages, "tools": tools}

    def turn(self, step):
        call_id = f"toolu_{step.id}"
        call = {"type": "tool_use", "id": call_id, "name": "shell", "input": _arguments(step)}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": step.result}
        return [
            {"role": "assistant", "content": [{"type": "text", "text": step.text}, call]},
            {"role": "user", "content": [result]},
        ]

    def usage(self, tokens, cached, output):
        inputs = {"input_tokens": tokens - cached, "cache_read_input_tokens": cached}
        return inputs | {"output_tokens": output}

    def written(self, reply, request):
        return replies.messages(reply, request)


class Gemini(_Structured):
    history_key, settings_shown = "contents", ("systemInstruction", "tools")
    call_key, result_key = "functionCall", "functionResponse"

    def path(self, model):
        return f"/v1beta/models/{model}:generateContent"

    def opening(self, script, model):
        return {
            "systemInstruction": {"parts": [{"text": script.system}]},
            "contents": [{"role": "user", "parts": [{"text": script.task}]}],
            "tools": [{"functionDeclarations": [_SHELL | {"parameters": _SCHEMA}]}],
        }

    def turn(self, step):
        call = {"functionCall": {"name": "shell", "args": _arguments(step)}}
        result = {"functionResponse": {"name": "shell", "response": {"output": step.result}}}
        return [
            {"role": "model", "parts": [{"text": step.text}, call]},
            {"role": "user", "parts": [result]},
        ]

    def output_limit(self, request):
        return request.get("generationConfig", {}).get("maxOutputTokens")

    def usage(self, tokens, cached, output):
        inputs = {"promptTokenCount": tokens, "cachedContentTokenCount": cached}
        return inputs | {"candidatesTokenCount": output}

    def written(self, reply, request):
        return replies.gemini(reply, request)


class Bedrock(_Structured):
    """Converse, and never streamed."""

    settings_shown = ("toolConfig", "system", "additionalModelRequestFields")
    call_key, result_key = "toolUse", "toolResult"

    def path(self, model):
        return f"/model/{model}/converse"

    def opening(self, script, model):
        return {
            "system": [{"text": script.system}],
            "messages": [{"role": "user", "content": [{"text": script.task}]}],
            "toolConfig": {"tools": [{"toolSpec": _SHELL | {"inputSchema": {"json": _SCHEMA}}}]},
        }

    def turn(self, step):
        named = {"toolUseId": f"tooluse_{step.id}"}
        call = {"toolUse": named | {"name": "shell", "input": _arguments(step)}}
        result = {"toolResult": named | {"content": [{"text": step.result}]}}
        return [
            {"role": "assistant", "content": [{"text": step.text}, call]},
            {"role": "user", "content": [result]},
        ]

    def output_limit(self, request):
        return request.get("inferenceConfig", {}).get("maxTokens")

    def usage(self, tokens, cached, output):
        inputs = {"inputTokens": tokens - cached, "cacheReadInputTokens": cached}
        return inputs | {"outputTokens": output, "totalTokens": tokens + output}

    def written(self, reply, request):
        message = {"role": "assistant", "content": [{"text": reply.text}]}
        return {"output": {"message": message}, "stopReason": "end_turn", "usage": reply.usage}, []


def _texts(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for each in value for text in _texts(each)]
    return [str(value)]
