"""What has no reader of its own is never priced near zero, nor its files as text."""

import pytest

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.formats import open_request
from ctxbudget.formats.files import recognise_media
from ctxbudget.pricing import ESTIMATOR_KINDS
from tests.formats.messages import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    ENCRYPTED,
    GEMINI,
    LONG,
    PNG,
    RESPONSES,
    assistant,
    body_of,
    item,
    server_result,
    tool_result,
    user,
)
from tests.pricing import media_files
from tests.pricing.prices import codes, price
from tests.support.bodies import PROVIDER_FORMATS, encode

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
URL = f"data:image/png;base64,{PNG}"


@pytest.mark.parametrize(
    ("format", "message"),
    [
        (RESPONSES, item("image_generation_call", id="a", result=PNG)),
        (RESPONSES, item("code_interpreter_call", outputs=[{"type": "image", "url": URL}])),
        (RESPONSES, item("video_read_call_output", output={"frames": [{"image_url": URL}]})),
        (RESPONSES, item("hologram", layers=[[{"front": PNG}]])),
        (ANTHROPIC, assistant(server_result("a", [IMAGE], kind="mcp"))),
        (ANTHROPIC, user(tool_result("a", [item("hologram", front=URL)]))),
        (ANTHROPIC, user(item("text", text="See this.", thumbnail=PNG))),
        (CHAT, user("See this.") | {"attachments": [{"bytes": PNG}]}),
        (CHAT, {"role": "tool", "content": "ok", "images": [PNG]}),
        (GEMINI, {"parts": [{"toolResponse": {"response": {"picture": PNG}}}]}),
        (BEDROCK, user({"hologram": {"source": {"bytes": PNG}}})),
    ],
)
def test_an_image_in_any_block_costs_what_it_costs_elsewhere(format, message):
    plain = {
        RESPONSES: user(item("input_image", image_url=URL)),
        CHAT: user(item("image_url", image_url={"url": URL})),
        ANTHROPIC: user(IMAGE),
        GEMINI: {"parts": [{"inlineData": {"mimeType": "image/png", "data": PNG}}]},
        BEDROCK: user({"image": {"format": "png", "source": {"bytes": PNG}}}),
    }
    expected = price(format, body_of(format, [plain[format]])).totals.breakdown.media
    totals = price(format, body_of(format, [message])).totals
    assert (totals.breakdown.media, totals.images) == (expected, 1)
    assert 200 < expected < totals.local < expected + 150


@pytest.mark.parametrize(
    ("mime_type", "file"),
    [("application/pdf", media_files.pdf(5, "some words")), ("text/csv", b"a,b\n1,2\n" * 500)],
    ids=["pdf", "csv"],
)
def test_a_fetched_document_costs_what_an_attached_one_does(mime_type, file):
    source = {"type": "base64", "media_type": mime_type, "data": media_files.encoded(file)}
    document = item("document", source=source)
    fetched = server_result("a", item("web_fetch_result", content=document), kind="web_fetch")
    attached, found = (price(ANTHROPIC, {"messages": [user(each)]}) for each in (document, fetched))
    assert found.totals.breakdown.media == attached.totals.breakdown.media > 2_000


@pytest.mark.parametrize("kind", ESTIMATOR_KINDS)
@pytest.mark.parametrize("format", PROVIDER_FORMATS)
def test_a_large_unknown_field_is_counted_with_a_warning_at_any_depth(format, kind):
    def body(top=None, message=None, part=None):
        block = {"text": "Hi"} | ({} if format in (GEMINI, BEDROCK) else {"type": "text"})
        content = {"parts" if format is GEMINI else "content": [block | (part or {})]}
        return body_of(format, [{"role": "user", **content, **(message or {})}], **(top or {}))

    as_text = price(format, body(part={"text": LONG}), kind=kind).totals.local
    for place in ("top", "message", "part"):
        large = price(format, body(**{place: {"notes": [{"said": LONG}]}}), kind=kind)
        assert large.totals.local == pytest.approx(as_text, rel=0.1), place
        assert codes(large) == ["UNKNOWN_BLOCK"]
        small = price(format, body(**{place: {"notes": [{"said": "little"}]}}), kind=kind)
        assert (small.totals.local, codes(small)) == (
            price(format, body(), kind=kind).totals.local,
            [],
        )


def test_text_without_spaces_is_not_taken_for_encrypted():
    rows = ",".join(f'{{"n":{number}}}' for number in range(3_000))
    as_text = price(CHAT, {"messages": [user(rows)]}).totals.local
    assert price(CHAT, {"messages": [user(item("table", rows=rows))]}).totals.local >= as_text


def test_a_long_string_that_is_nearly_base64_is_read_in_one_pass():
    # A pattern that backtracked would take hours over this.
    nearly = "\n" * 1_000_000 + "!"
    assert recognise_media(nearly, {}) is None


def test_an_encrypted_unknown_field_raises_only_the_bound():
    totals = price(CHAT, {"messages": [user("Hi") | {"seal": ENCRYPTED}]}).totals
    assert totals.local < 30
    assert totals.unseen > 3_000


def test_options_and_labels_cost_nothing_however_large():
    options = {"metadata": {"note": LONG}, "prediction": {"content": LONG}, "api_key": LONG}
    priced = price(CHAT, {"messages": [user("Hi")], **options})
    assert priced.totals == price(CHAT, {"messages": [user("Hi")]}).totals


@pytest.mark.parametrize("declared", [None, RESPONSES, GEMINI, CHAT])
@pytest.mark.parametrize(
    ("body", "name"),
    [
        ({"input": "Hi", "system_instruction": LONG}, "Gemini Interactions"),
        ({"input": "Hi", "previous_interaction_id": "a"}, "Gemini Interactions"),
        ({"prompt": LONG, "options": {"num_ctx": 4096}}, "Ollama's /api/generate"),
        ({"message": "Hi", "chat_history": []}, "Cohere"),
        ({"inputText": LONG}, "Titan"),
    ],
)
def test_a_body_of_another_api_is_refused_by_name(declared, body, name):
    with pytest.raises(InvalidInputError, match=f"looks like .*{name}.*does not read"):
        open_request(declared, encode(body))


@pytest.mark.parametrize(
    "step", [item("user_input", content=[]), item("text", text=LONG), {"role": "model"}]
)
def test_the_steps_of_an_interaction_give_it_away(step):
    with pytest.raises(InvalidInputError, match=r"input\[0\] looks like Gemini Interactions"):
        price(RESPONSES, {"input": [step]})
