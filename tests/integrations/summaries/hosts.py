"""Hosts on which a summary call can go wrong, each as a real one does."""

import json
import threading
import time

from tests.integrations.replies import Reply
from tests.integrations.survival import apis
from tests.integrations.survival.provider import SUMMARY_TOKENS, RefusedError, ScriptedProvider


def _saying(text, **fields):
    return Reply("bad", "", {}, text, **fields)


class OnlyStreams(ScriptedProvider):
    """DashScope's thinking models."""

    def check(self, call):
        if not call.streamed:
            raise RefusedError("This model only support stream mode.")


class CodexBackend(ScriptedProvider):
    api = apis.Responses()

    def check(self, call):
        if not call.streamed:
            raise RefusedError("Stream must be set to true")
        if call.request.get("store") is not False:
            raise RefusedError("Store must be set to false")
        if not call.request.get("instructions"):
            raise RefusedError("Instructions are required")
        if call.limit:
            raise RefusedError("Unsupported parameter: max_output_tokens")


class AzureDeployment(ScriptedProvider):
    def check(self, call):
        if "max_tokens" in call.request:
            raise RefusedError("Unsupported parameter: 'max_tokens' is not supported here.")


class LongReasoning(ScriptedProvider):
    """It reasons for this long before a summary, whatever effort is asked for."""

    tokens = 9_000

    def summary(self, call):
        room = min(call.limit or self.script.window, self.script.window - call.tokens)
        if room < self.tokens + SUMMARY_TOKENS:
            return _saying("", reasoning_tokens=room, cut_off=True)
        return super().summary(call)._replace(reasoning_tokens=self.tokens)


class BadFirstAnswer(ScriptedProvider):
    """Every other summary call, from the first, gets `answer_given`."""

    answer_given = _saying("Sure.")

    def summary(self, call):
        return self.answer_given if self.outcome.summary_calls % 2 else super().summary(call)


class PoliteRefusal(BadFirstAnswer):
    answer_given = _saying(
        "I appreciate the request, but condensing this conversation is not something that I am "
        "able to help with here. If you would like to go on with the migration, tell me which file "
        "to look at next, and I will be glad to assist you with that or with anything else."
    )


class MarkupAsText(BadFirstAnswer):
    _command = "cat > notes.py <<END\n" + "retry = cache(timeout)\n" * 80 + "END"
    answer_given = _saying(
        f"<tool_call>\n{json.dumps({'name': 'shell', 'command': _command})}\n</tool_call>"
    )


class ReasoningAsText(BadFirstAnswer):
    answer_given = _saying(f"<think>\n{'Let me see what the user wants of me here. ' * 60}</think>")


class CallsATool(ScriptedProvider):
    """It goes on with its work for as long as it may call a tool."""

    def summary(self, call):
        if "tools" in call.request and call.request.get("tool_choice") != "none":
            return _saying("", arguments={"command": "ls"}, tool="shell")
        return super().summary(call)


class EmptyForAWhile(ScriptedProvider):
    until_step = 50

    def summary(self, call):
        return _saying("") if self.step < self.until_step else super().summary(call)


class FailingForAWhile(ScriptedProvider):
    until_step = 40

    def check(self, call):
        if call.step is None and self.step < self.until_step:
            raise RefusedError("The server had an error.", status=500)


class RateLimited(ScriptedProvider):
    def check(self, call):
        if call.step is None and self.outcome.summary_calls % 3 == 0:
            raise RefusedError("Rate limit reached for requests.", status=429)


class WantsReasoningBack(ScriptedProvider):
    """DeepSeek and Kimi."""

    class Api(apis.Chat):
        def turn(self, step):
            said, result = super().turn(step)
            return [said | {"reasoning_content": "The next file may show it."}, result]

    api = Api()

    def check(self, call):
        for message in call.request["messages"]:
            if message["role"] == "assistant" and not message.get("reasoning_content"):
                raise RefusedError("The `reasoning_content` must be passed back to the API.")


class BedrockThinking(ScriptedProvider):
    api = apis.Bedrock()

    def check(self, call):
        thinking = call.request.get("additionalModelRequestFields", {}).get("reasoning_config", {})
        if thinking.get("budget_tokens", 0) >= (call.limit or 4_096):
            raise RefusedError("`max_tokens` must be greater than `thinking.budget_tokens`.")


class Claude(ScriptedProvider):
    api = apis.Anthropic()

    def check(self, call):
        request = call.request
        if request.get("thinking", {}).get("budget_tokens", 0) >= (call.limit or 0):
            raise RefusedError("`max_tokens` must be greater than `thinking.budget_tokens`.")
        has_token = "fallback_credit_token" in request or "token" in request.get("resumption", {})
        if call.step is None and has_token:
            raise RefusedError("The request is not the one for which the token was issued.")

    def summary(self, call):
        # A compaction request is answered with a block of the provider's own, and no text.
        return _saying("") if "compaction" in call.request else super().summary(call)


class OpenAiResponses(ScriptedProvider):
    api = apis.Responses()

    def check(self, call):
        if "background_options" in call.request and not call.request.get("background"):
            raise RefusedError("'background_options' requires 'background' to be true.")

    def summary(self, call):
        request = call.request
        if request.get("background") or request.get("prompt_cache_options", {}).get("prewarm"):
            return _saying("")
        return super().summary(call)


class Gemini(ScriptedProvider):
    api = apis.Gemini()

    def check(self, call):
        config = call.request.get("toolConfig", {})
        if "tools" in call.request and not config.get("includeServerSideToolInvocations"):
            raise RefusedError("Please enable tool_config.include_server_side_tool_invocations.")

    def summary(self, call):
        if "responseFormat" in call.request.get("generationConfig", {}):
            return _saying('{"next_file": "src/part_0.py"}')
        return super().summary(call)


class HidesUnusableTools(ScriptedProvider):
    """Groq, Mistral, DeepSeek and Qwen, whose cache then holds nothing of the request."""

    def settings_shown(self, request):
        return [""] if request.get("tool_choice") == "none" else super().settings_shown(request)


class SlowSummaries(ScriptedProvider):
    """`rounds` is the longest chain of summary calls of which each began after the last ended."""

    seconds = 1.5

    def __init__(self, script):
        super().__init__(script)
        self.rounds = 0

    def wait(self, call):
        if call.step is None:
            before = self.rounds
            time.sleep(self.seconds)
            self.rounds = max(self.rounds, before + 1)


class SummariesOfFiveSteps(ScriptedProvider):
    """A summary is answered when five more steps have been, so that no clock decides the result.

    If the steps stop coming meanwhile, the agent is waiting for it, and `waits` counts that.
    """

    step_seconds, patience = 0.25, 8

    def __init__(self, script):
        super().__init__(script)
        self.waits, self._answered, self._news = 0, 0, threading.Condition()

    def wait(self, call):
        if call.step is not None:
            time.sleep(self.step_seconds)
            with self._news:
                self._answered = call.step + 1
                self._news.notify_all()
            return
        with self._news:
            ready_at = min(self._answered + 5, len(self.script.steps) + 1)
            while self._answered < ready_at:
                if not self._news.wait(self.patience):
                    self.waits += 1
                    return
