"""Answers that a program can act on: what to shrink, pin, drop and strip, and when to stop."""

import pytest
from grpc import StatusCode

from ctxbudget.v1 import budget_pb2 as pb
from tests.pricing.media_files import encoded, image
from tests.support.agent import history, message, refusal
from tests.support.steps import ASSISTANT, SYSTEM, USER, compacted, exchange

CONTINUE, COMPACT, CANNOT_FIT = pb.ACTION_CONTINUE, pb.ACTION_COMPACT, pb.ACTION_CANNOT_FIT
ANTHROPIC = pb.FORMAT_ANTHROPIC_MESSAGES


def picture(padding=0):
    data = encoded(image(200, 200) + bytes(padding))
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def with_pictures(*turns):
    """A user's turn for each list of pictures, with a reply between two of them."""
    reply = {"role": "assistant", "content": "I see."}
    words = {"type": "text", "text": "Look."}
    messages = [m for turn in turns for m in ({"role": "user", "content": [*turn, words]}, reply)]
    return messages[:-1]


def ask(agent, messages, **fields):
    return agent.decide((ANTHROPIC, {"messages": messages}), **fields)


def without_media(messages, plan):
    messages = list(messages)
    for drop in plan.drop_media:
        content = messages[drop.message_index]["content"]
        messages[drop.message_index] = {"role": "user", "content": content[drop.count :]}
    return messages


def assert_both_cures_work(agent, messages, cause):
    decided = ask(agent, messages)
    assert (decided.action, decided.cause) == (COMPACT, cause)
    assert ask(agent, without_media(messages, decided.plan)).action == CONTINUE
    summarised = [{"role": "user", "content": "Summary."}, *messages[decided.plan.keep_from :]]
    assert ask(agent, summarised, generation=1).action == CONTINUE
    return decided


@pytest.mark.parametrize("summary", [0, 5_000, 15_000, 60_000])
@pytest.mark.parametrize("last", [180_000, 20_000])
def test_compactions_end_within_three_rounds_whatever_the_summariser_writes(agent, summary, last):
    messages = [message(SYSTEM, 10_000), *history(200_000 - last, 10), message(USER, last)]
    if last < 180_000:
        summary *= 4
    for generation in range(3):
        decided = agent.decide(messages, generation=generation)
        if decided.action != COMPACT:
            break
        messages = compacted(messages, decided.plan, summary)
    tokens = sum(each.tokens for each in messages)
    assert generation > 0 and decided.action == (CONTINUE if tokens <= 200_000 else CANNOT_FIT)


@pytest.mark.parametrize(
    "messages",
    [
        [message(SYSTEM, 10_000), message(USER, 5), message(ASSISTANT, 0), message(USER, 194_831)],
        [*history(20_000), *exchange("a", 250_000)],
        [message(SYSTEM, 180_000), message(USER, 30_000)],
        [message(SYSTEM, 210_000), message(USER, 100)],
        [message(ASSISTANT, 10, calls="ab"), *(exchange(id, 150_000)[1] for id in "ab")],
    ],
    ids=["little to cut", "tool result", "large system", "system alone", "two results"],
)
def test_the_sizes_that_cannot_fit_names_then_fit(agent, messages):
    decided, messages = (
        agent.decide(messages),
        [pb.Message.FromString(m.SerializeToString()) for m in messages],
    )
    assert decided.action == CANNOT_FIT
    for each in decided.shrink:
        assert each.tokens == messages[each.message_index].tokens > each.target_tokens
        messages[each.message_index].tokens = each.target_tokens
    after = agent.decide(messages)
    assert after.action == CONTINUE and after.max_output_tokens >= 8_000


def test_a_plan_pins_the_users_words_and_system_messages(agent):
    messages = [message(SYSTEM, 500), message(USER, 300), *exchange("a", 60_000)]
    messages += [message(USER, 200), message(SYSTEM, 50), message(USER, 100)]
    messages += [*exchange("b", 80_000), *exchange("c", 40_000)]
    plan = agent.decide(messages).plan
    assert (plan.keep_from, list(plan.pinned), list(plan.chunk_starts)) == (9, [1, 5, 6], [])


def test_a_line_in_tokens_moves_the_retention_with_it(new_agent):
    agent = new_agent(context_window=1_000_000, compact_at_tokens=45_000)
    assert agent.decide(44_000).action == CONTINUE
    decided = agent.decide(46_000)
    assert (decided.action, decided.budget.retain_tokens) == (COMPACT, 8_000)
    assert (decided.budget.compact_at, decided.budget.hard_limit) == (45_000, 1_000_000)
    assert agent.decide(10, compact_at_tokens=2_000_000).budget.compact_at == 900_000
    assert "compact_at" in refusal(
        StatusCode.INVALID_ARGUMENT, agent.decide, 1, compact_at_tokens=0
    )


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (413, "", pb.CAUSE_BODY_TOO_LARGE),
        (400, "Request too large (max 1MB)", pb.CAUSE_BODY_TOO_LARGE),
        (400, "request contains 51 images, exceeding the maximum of 50", pb.CAUSE_TOO_MANY_IMAGES),
        (400, "Too many images in request", pb.CAUSE_TOO_MANY_IMAGES),
    ],
)
def test_a_refusal_for_bytes_or_images_is_cured_either_way(agent, status, error, cause):
    messages = with_pictures(*[[picture(20_000)]] * 51)
    assert agent.record_error(ask(agent, messages), error, status).decide_again
    plan = assert_both_cures_work(agent, messages, cause).plan
    assert [each.message_index for each in plan.drop_media] == list(
        range(0, 2 * len(plan.drop_media), 2)
    )
    assert 25 <= len(plan.drop_media) < 40 and not plan.pinned


def test_a_models_own_image_limit_is_never_reached(new_agent):
    agent = new_agent(model="claude-sonnet-4-5", context_window=None)
    assert ask(agent, with_pictures(*[[picture()]] * 100)).action == CONTINUE
    assert_both_cures_work(agent, with_pictures(*[[picture()]] * 101), pb.CAUSE_TOO_MANY_IMAGES)


def test_our_own_request_limit_is_never_reached(agent):
    decided = ask(agent, with_pictures(*[[picture(2_900_000)]] * 8))
    assert (decided.action, decided.cause) == (COMPACT, pb.CAUSE_BODY_TOO_LARGE)
    assert decided.budget.max_body_bytes == 2**25


def test_images_that_no_cut_removes_are_dropped_oldest_first(agent):
    messages = with_pictures([picture()] * 6)
    agent.record_error(ask(agent, messages), "At most 4 image(s) may be provided in one request.")
    decided = ask(agent, messages)
    assert (decided.action, decided.cause) == (CANNOT_FIT, pb.CAUSE_TOO_MANY_IMAGES)
    assert [(each.message_index, each.count) for each in decided.plan.drop_media] == [(0, 2)]


def test_one_image_that_is_too_large_is_the_only_one_dropped(agent):
    messages = with_pictures([picture()], [picture(9_000)], [picture()])
    error = "messages.2.content.0.image.source.base64: image exceeds 5 MB maximum"
    assert agent.record_error(ask(agent, messages), error).failure.message_index == 2
    decided = assert_both_cures_work(agent, messages, pb.CAUSE_PART_TOO_LARGE)
    assert [each.message_index for each in decided.plan.drop_media] == [2]
    assert not agent.inspect().learned_limits


def test_one_message_that_is_too_long_is_given_a_size(agent):
    messages = [{"role": "user", "content": "word " * 4_000}]
    error = "Invalid 'messages[0].content': string too long. Expected a maximum length 10000."
    agent.record_error(ask(agent, messages), error)
    decided = ask(agent, messages)
    assert (decided.action, decided.cause) == (CANNOT_FIT, pb.CAUSE_PART_TOO_LARGE)
    (shrink,) = decided.shrink
    assert 8_000 < 20_000 * shrink.target_tokens / shrink.tokens < 10_000


def thoughtful_turns(count, signed=True):
    thinking = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}] * signed
    reply = {"role": "assistant", "content": [*thinking, {"type": "text", "text": "word " * 500}]}
    question = {"role": "user", "content": "Go on."}
    return [question, reply] * count + [question]


@pytest.mark.parametrize(
    ("model", "strip"), [("claude-opus-5-5", True), ("claude-opus-4-5", False)]
)
def test_a_plan_says_to_strip_thinking_where_the_model_checks_it(agent, model, strip):
    decided = ask(agent, thoughtful_turns(30), model=model, context_window=16_000)
    assert (decided.action, decided.plan.strip_thinking) == (COMPACT, strip)


def test_refused_thinking_is_stripped_and_costs_no_history(agent):
    error = "messages.1.content.0: Invalid `signature` in `thinking` block"
    assert agent.record_error(ask(agent, thoughtful_turns(3)), error).decide_again
    decided = ask(agent, thoughtful_turns(3))
    assert (decided.action, decided.cause) == (CANNOT_FIT, pb.CAUSE_THINKING_REFUSED)
    assert decided.plan.strip_thinking and decided.plan.freed_tokens == 0
    agent.inspect()  # the other replica writes what it holds back
    assert agent.inspect().last_decision.cause == pb.CAUSE_THINKING_REFUSED
    assert ask(agent, thoughtful_turns(4, signed=False)).action == CONTINUE
