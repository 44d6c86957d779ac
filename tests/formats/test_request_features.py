"""Features that make a provider count more, or less, than the body shows."""

import pytest

from ctxbudget.pricing import append_output
from tests.formats.messages import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    ENCRYPTED,
    GEMINI,
    LONG,
    RESPONSES,
    assistant,
    body_of,
    from_code,
    item,
    server_call,
    server_result,
    system,
    tool_result,
    tool_use,
    user,
)
from tests.pricing import media_files
from tests.pricing.prices import codes, price

SUMMARY = item("compaction", content="They spoke of foxes.")
FUNCTION = {"name": "run", "description": LONG, "parameters": {"type": "object"}}


def price_in_pieces(format, messages, model=None, **fields):
    """The whole prompt's price, having checked that it is the same however it is appended."""
    whole = price(format, body_of(format, messages, **fields), model)
    for cut in range(len(messages)):
        head = price(format, body_of(format, messages[:cut], **fields), model)
        rest = price(format, body_of(format, messages[cut:]), model, base=head.state)
        assert rest.totals == whole.totals, cut
    history = [entry.tokens for entry in whole.entries()]
    leading = history[0] if messages[0].get("role") == "system" else 0
    assert whole.totals.fixed - leading + sum(history) == whole.totals.local
    return whole


def tokens(format, messages, model=None, **fields):
    return price(format, body_of(format, messages, **fields), model).totals.local


@pytest.mark.parametrize(
    ("format", "compaction"),
    [
        (ANTHROPIC, assistant(LONG, SUMMARY, "Go on.")),
        (RESPONSES, item("compaction", encrypted_content=ENCRYPTED[:2_000])),
        (
            CHAT,
            assistant("Go on.") | {"provider_specific_fields": {"compaction_blocks": [SUMMARY]}},
        ),
    ],
)
def test_a_providers_compaction_ends_the_history_before_it(format, compaction):
    history = [system("Be brief."), user(LONG), assistant(LONG), user(LONG)]
    priced = price_in_pieces(format, [*history, compaction, user("Next.")])
    assert priced.totals.local < 300
    assert priced.totals.body_bytes > 3 * len(LONG)
    entries = priced.entries()
    assert [entry.superseded for entry in entries] == [False, True, True, True, False, False]
    assert [entry.tokens > 0 for entry in entries] == [True, False, False, False, True, True]


def test_a_failed_compaction_ends_nothing():
    failed = assistant(item("compaction", content=None))
    assert tokens(ANTHROPIC, [user(LONG), failed, user("Next.")]) > 5_000


def test_a_tool_cannot_end_the_history_by_imitating_a_compaction():
    messages = [user(LONG), assistant(tool_use("a")), user(tool_result("a", [SUMMARY]))]
    assert tokens(ANTHROPIC, messages) > 5_000


@pytest.mark.parametrize("calls", [1, 30])
def test_results_that_go_to_the_providers_code_cost_nothing(calls):
    ids = [f"call_{number}" for number in range(calls)]
    messages = [
        user("Add up the sales."),
        assistant(server_call("s"), *(tool_use(id, caller=from_code("s")) for id in ids)),
        user(*(tool_result(id, LONG) for id in ids)),
        assistant(server_result("s", {"stdout": "42"}), tool_use("direct")),
        user(tool_result("direct", LONG)),
    ]
    priced = price_in_pieces(ANTHROPIC, messages)
    assert priced.totals.local == pytest.approx(tokens(ANTHROPIC, [user(LONG)]), abs=250)
    assert {size for _, size in priced.entries()[2].results} == {0}


def test_a_direct_call_beside_one_by_code_is_counted():
    calls = assistant(server_call("s"), tool_use("a", caller=from_code("s")), tool_use("b"))
    results = user(tool_result("a", LONG), tool_result("b", LONG))
    priced = price_in_pieces(ANTHROPIC, [user("Go."), calls, results])
    assert priced.totals.local == pytest.approx(tokens(ANTHROPIC, [user(LONG)]), abs=250)


def test_results_that_go_to_an_openai_program_cost_nothing():
    caller = {"type": "program", "caller_id": "p"}
    items = [
        item("program", call_id="p", code="await tools.run()"),
        item("function_call", call_id="a", name="run", arguments="{}", caller=caller),
        item("function_call_output", call_id="a", output=LONG, caller=caller),
    ]
    priced = price_in_pieces(RESPONSES, items)
    assert (priced.totals.local < 100, codes(priced)) == (True, ["SERVER_TOOLS"])


def test_a_passing_system_message_counts_until_the_next_user_message():
    reminder = system(LONG, clear_at="next_user_message")
    turn = [user("Hi."), reminder, assistant("Hello.")]
    assert 5_000 < price_in_pieces(ANTHROPIC, [*turn, *turn]).totals.local < 7_000
    assert price_in_pieces(ANTHROPIC, [*turn, user("Bye.")]).totals.local < 100


def test_a_thread_keeps_its_history_system_prompt_and_tools():
    tools = [{"name": "run", "description": LONG, "input_schema": {}}]
    start = {"system": LONG, "tools": tools, "messages": [user(LONG)]}
    assert not price(ANTHROPIC, start).prompt.chainable
    first = price(ANTHROPIC, start | {"thread": {"type": "create"}})
    assert (first.prompt.chainable, first.prompt.chained) == (True, False)

    more = {"messages": [user("More.")], "thread": item("continue", previous_message_id="m")}
    state = append_output(first.state, visible=100, reasoning=0)
    for stub in ({}, {"system": "x-billing-header: 1"}):
        grown = price(ANTHROPIC, more | stub, base=state).totals.local - first.totals.local
        assert 100 < grown < 130
    assert codes(price(ANTHROPIC, more)) == ["SERVER_STATE"]


@pytest.mark.parametrize("link", [{"previous_response_id": "r"}, {"conversation": {"id": "c"}}])
def test_a_chain_of_responses_keeps_only_its_history(link):
    settings = {"instructions": LONG, "tools": [item("function", **FUNCTION)]}
    state = price(RESPONSES, {"input": LONG, **settings}).state
    for resent in ({}, settings):
        chained = price(RESPONSES, {"input": "More.", **link, **resent}, base=state)
        assert chained.totals.local == tokens(RESPONSES, [user(LONG), user("More.")], **resent)


@pytest.mark.parametrize(
    "fields",
    [
        {"documents": [{"title": "Foxes", "text": LONG}]},
        {"chat_template_kwargs": {"documents": [LONG]}},
        {"tools": [{"function": FUNCTION}], "functions": []},
        {"tools": [], "functions": [FUNCTION]},
        {"functions": [FUNCTION], "tools": []},
        {
            "tools": [
                item("custom", custom={"name": "a", "format": {"grammar": {"definition": LONG}}})
            ]
        },
    ],
)
def test_documents_and_tools_are_counted_however_they_are_sent(fields):
    assert (
        5_000 < price_in_pieces(CHAT, [user("Hi."), user("Again.")], **fields).totals.local < 5_300
    )


@pytest.mark.parametrize(("count", "tolerance"), [(40, 0.02), (300, 0.1)])
def test_a_deferred_tool_costs_its_definition_once_it_is_loaded(count, tolerance):
    sizes = [2_000 if number % 10 == 0 else 200 + number for number in range(count)]
    tools = [
        {"name": f"tool_{number}", "description": LONG[:size], "input_schema": {}}
        for number, size in enumerate(sizes)
    ]
    deferred = [tool | {"defer_loading": True} for tool in tools]
    found = [item("tool_reference", tool_name=tool["name"]) for tool in tools[::2]]
    messages = [user("Find tools."), assistant(tool_use("a")), user(tool_result("a", found))]
    loaded = price_in_pieces(ANTHROPIC, messages, tools=deferred)
    declared = tokens(ANTHROPIC, messages, tools=tools[::2])
    assert loaded.totals.local == pytest.approx(declared, rel=tolerance)
    assert len(loaded.state) < 300


@pytest.mark.parametrize(
    ("tool", "documented"),
    [
        (item("browser_toolset_20260801"), 6_610),
        (item("computer_toolset_20260801"), 4_520),
        (item("computer_toolset_20260801", configs={"zoom": {"enabled": False}}), 4_110),
    ],
)
def test_a_toolset_costs_what_is_documented(tool, documented):
    bare = tokens(ANTHROPIC, [user("Hi.")], "claude-opus-5")
    added = tokens(ANTHROPIC, [user("Hi.")], "claude-opus-5", tools=[tool]) - bare
    assert added == pytest.approx(documented, rel=0.02)


FRAME, SOUND = 263, 32
FILM = {
    "inlineData": {
        "mimeType": "video/mp4",
        "data": media_files.encoded(media_files.silent_mp4(100)),
    }
}
YOUTUBE = {"fileData": {"fileUri": "https://www.youtube.com/watch?v=a"}}
UPLOADED = {"name": "files/a", "uri": "https://example.com/files/a"}


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        (FILM | {"videoMetadata": {"fps": 10}}, 1_000 * FRAME),
        (FILM | {"video_metadata": {"start_offset": "70s", "end_offset": "900s"}}, 30 * FRAME),
        (YOUTUBE, 15 * (FRAME + SOUND)),
        (
            YOUTUBE | {"videoMetadata": {"startOffset": "60s", "endOffset": {"seconds": 660}}},
            600 * (FRAME + SOUND),
        ),
        (YOUTUBE | {"videoMetadata": {"endOffset": "100s", "fps": 0.5}}, 50 * FRAME + 100 * SOUND),
        (
            UPLOADED | {"mime_type": "video/mp4", "video_metadata": {"videoDuration": "600s"}},
            600 * (FRAME + SOUND),
        ),
        (UPLOADED | {"mimeType": "text/plain", "sizeBytes": "400000"}, 110_000),
        (
            {
                "fileData": {"fileUri": "gs://a/b.pdf"},
                "documentMetadata": {"startPage": 11, "endPage": 50},
            },
            40 * 259,
        ),
    ],
)
def test_gemini_is_charged_for_the_part_of_a_file_that_it_reads(part, expected):
    assert price(GEMINI, {"contents": [part]}).totals.breakdown.media == expected


@pytest.mark.parametrize(
    "signed",
    [
        {"extra_content": {"google": {"thought_signature": ENCRYPTED}}},
        {"provider_specific_fields": {"thought_signature": ENCRYPTED}},
        {"id": f"a__thought__{ENCRYPTED}"},
    ],
)
def test_a_thought_signature_costs_the_same_through_the_chat_api(signed):
    model, call = "gemini-3-pro-preview", {"name": "run", "arguments": "{}"}
    part = {"functionCall": {"name": "run"}, "thoughtSignature": ENCRYPTED}
    native = tokens(GEMINI, [{"role": "model", "parts": [part]}], model)
    message = {"role": "assistant", "tool_calls": [{"id": "a", "function": call} | signed]}
    assert native > 3_000
    assert tokens(CHAT, [message], model) == pytest.approx(native, rel=0.05)


def test_ollamas_own_body_gives_its_window_output_limit_and_thinking():
    message = {"role": "assistant", "content": "", "thinking": LONG}
    body = {"messages": [message], "options": {"num_ctx": 8_192, "num_predict": 500}}
    priced = price(CHAT, body, "qwen3:8b")
    assert (priced.context_window, priced.prompt.max_output_tokens) == (8_192, 500)
    assert priced.totals.local > 4_500
    assert price(CHAT, {"messages": []}, "qwen3:8b", base=priced.state).context_window == 8_192


@pytest.mark.parametrize(
    ("model", "plain", "cited"),
    [
        ("claude-3-7-sonnet", 0, 1_568),
        ("claude-sonnet-4-5", 1_568, 1_568),
        ("claude-sonnet-5", 1_568, 4_784),
    ],
)
def test_what_converse_draws_of_a_pdf_depends_on_the_model_and_on_citations(model, plain, cited):
    source = {"bytes": media_files.encoded(media_files.pdf(10))}
    for enabled, per_page in ((False, plain), (True, cited)):
        document = {"format": "pdf", "source": source, "citations": {"enabled": enabled}}
        media = price(
            BEDROCK, {"messages": [user({"document": document})]}, model
        ).totals.breakdown.media
        assert media == pytest.approx(10 * per_page, abs=100)
