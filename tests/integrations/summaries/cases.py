"""The trials, and what each must show beyond that it finishes with its task and loses nothing."""

from collections.abc import Callable
from typing import NamedTuple

from tests.integrations.summaries import hosts, senders
from tests.integrations.summaries.trial import Trial, last_60_messages, old_results_cleared


class Target(NamedTuple):
    what: str
    measured: float
    most: float


class Case(NamedTuple):
    trial: Trial
    # It is given the provider, and that of the trial named in `beside`.
    targets: Callable[..., list[Target]] = lambda _: []
    beside: str = ""


def _no_call_wasted(provider):
    outcome = provider.outcome
    return [Target("calls that gave no summary", outcome.summary_calls - outcome.summaries, 0)]


def _from_the_cache(provider):
    outcome = provider.outcome
    share = 1 - outcome.summary_input_cached / max(1, outcome.summary_input)
    return [
        *_no_call_wasted(provider),
        Target("uncached share of their input", round(share, 2), 0.5),
    ]


def _calls_at_most(most):
    return lambda provider: [Target("summary calls", provider.outcome.summary_calls, most)]


def _like_one_process(provider, alone):
    ours, theirs = provider.outcome, alone.outcome
    return [
        Target("summary calls", ours.summary_calls, theirs.summary_calls + 1),
        Target("changes of the prefix", ours.prefix_changes, theirs.prefix_changes),
    ]


def _nothing_bought_twice(provider, calm):
    return [Target("summaries", provider.outcome.summaries, calm.outcome.summaries)]


def _nobody_waits(provider):
    unused = provider.outcome.summaries_unused
    return [Target("steps that waited", provider.waits, 0), Target("summaries unused", unused, 1)]


def _side_by_side(provider):
    # Eight parts and their merging are nine calls. With fewer the trial would show too little.
    too_few = max(0, 9 - provider.outcome.summaries)
    return [Target("summaries' time", provider.rounds, 3), Target("calls short of 9", too_few, 0)]


def _on(host, targets=lambda _: [], window=16_000, **settings):
    trial = Trial(host=host, window=window, result_tokens=600 * window // 16_000, settings=settings)
    return Case(trial, targets)


def _cold(host, steps, **fields):
    return Trial(host=host, steps=steps, cold=True, **fields)


_LIMIT = {"max_tokens": 1_000}
_THINKING = {"type": "enabled", "budget_tokens": 10_000}
_TOOL_CONFIG = {"includeServerSideToolInvocations": True}
_EIGHT_PARTS, _TEN_PARTS = 160, 200

CASES = {
    "one process": Case(Trial(), _no_call_wasted),
    "host only streams": _on(hosts.OnlyStreams, stream=True, **_LIMIT),
    "host only streams, with no limit": _on(hosts.CodexBackend, stream=True, store=False),
    "host refuses max_tokens": _on(hosts.AzureDeployment),
    "long reasoning": _on(
        hosts.LongReasoning, window=64_000, reasoning_effort="high", max_completion_tokens=16_000
    ),
    "long reasoning, with no limit": _on(
        hosts.LongReasoning, window=64_000, reasoning_effort="high"
    ),
    "first answer is one word": _on(hosts.BadFirstAnswer, **_LIMIT),
    "first answer is a refusal": _on(hosts.PoliteRefusal, **_LIMIT),
    "first answer is tool markup": _on(hosts.MarkupAsText, **_LIMIT),
    "first answer is reasoning": _on(hosts.ReasoningAsText, **_LIMIT),
    "model calls a tool if it may": _on(hosts.CallsATool, **_LIMIT),
    "empty summaries for 30 steps": Case(Trial(host=hosts.EmptyForAWhile, steps=80)),
    # The request is past its line, and still fits, for the 30 steps in which summaries fail.
    "summaries fail for 30 steps": Case(
        Trial(host=hosts.FailingForAWhile, window=64_000, options={"compact_at_tokens": 6_000}),
        lambda provider: [Target("failed calls", provider.outcome.refusals, 15)],
    ),
    "summaries outlast the SDK's timeout": Case(
        Trial(host=hosts.SlowSummaries, sender=senders.with_short_timeout),
        _like_one_process,
        "one process",
    ),
    "host wants reasoning_content": _on(hosts.WantsReasoningBack, _no_call_wasted, **_LIMIT),
    "new process for each request": Case(
        Trial(sender=senders.new_process_each_time), _like_one_process, "one process"
    ),
    "three languages in turn": Case(
        Trial(sender=senders.three_languages_in_turn), _like_one_process, "one process"
    ),
    "harness clears old results": Case(
        Trial(steps=60, keeps=old_results_cleared), _calls_at_most(4)
    ),
    "harness keeps 60 messages": Case(Trial(steps=60, keeps=last_60_messages), _calls_at_most(9)),
    "summary as long as five steps": Case(
        Trial(host=hosts.SummariesOfFiveSteps, steps=70), _nobody_waits
    ),
    "cold, eight parts": Case(_cold(hosts.SlowSummaries, _EIGHT_PARTS), _side_by_side),
    "cold, three processes at once": Case(
        _cold(hosts.SlowSummaries, _EIGHT_PARTS, sender=senders.three_processes_at_once),
        _nothing_bought_twice,
        "cold, eight parts",
    ),
    "cold, ten parts": Case(_cold(hosts.ScriptedProvider, _TEN_PARTS), _no_call_wasted),
    "cold, a 429 at every third call": Case(
        _cold(hosts.RateLimited, _TEN_PARTS), _nothing_bought_twice, "cold, ten parts"
    ),
    "cold, past the SDK's timeout": Case(
        _cold(hosts.SlowSummaries, _TEN_PARTS, sender=senders.with_short_timeout),
        _nothing_bought_twice,
        "cold, ten parts",
    ),
    "cold, cancelled each second": Case(
        _cold(hosts.SlowSummaries, _TEN_PARTS, sender=senders.cancelling),
        _nothing_bought_twice,
        "cold, ten parts",
    ),
    "Bedrock, a thinking budget": _on(
        hosts.BedrockThinking,
        _from_the_cache,
        window=64_000,
        inferenceConfig={"maxTokens": 12_000},
        additionalModelRequestFields={"reasoning_config": _THINKING},
    ),
    "Claude, a thinking budget": _on(
        hosts.Claude, _from_the_cache, window=64_000, max_tokens=12_000, thinking=_THINKING
    ),
    "Claude, compaction": _on(
        hosts.Claude, _no_call_wasted, compaction={"type": "summarize"}, **_LIMIT
    ),
    "Claude, a credit token": _on(
        hosts.Claude, _no_call_wasted, fallback_credit_token="t", **_LIMIT
    ),
    "Claude, a resumption token": _on(
        hosts.Claude, _no_call_wasted, resumption={"type": "enabled", "token": "t"}, **_LIMIT
    ),
    "Responses, in the background": _on(
        hosts.OpenAiResponses,
        _no_call_wasted,
        background=True,
        background_options={"completion_window": "2h"},
    ),
    "Responses, prewarming": _on(
        hosts.OpenAiResponses, _no_call_wasted, prompt_cache_options={"prewarm": True}
    ),
    "Gemini, a response format": _on(
        hosts.Gemini,
        _no_call_wasted,
        toolConfig=_TOOL_CONFIG,
        generationConfig={"responseFormat": {"text": {"mimeType": "application/json"}}},
    ),
    "Gemini, other tool settings": _on(hosts.Gemini, _no_call_wasted, toolConfig=_TOOL_CONFIG),
    "host hides unusable tools": _on(hosts.HidesUnusableTools, _from_the_cache, **_LIMIT),
}
