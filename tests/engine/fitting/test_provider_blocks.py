"""Blocks that a provider writes: Fit keeps what belongs together, and finds the media in them."""

import base64
import json

import pytest

from ctxbudget.formats.editing import ONE_PIXEL
from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import ANTHROPIC, RESPONSES, User, png, write_body
from tests.engine.fitting.rounds import fit
from tests.engine.fitting.test_remedies import TASK, long_history, text
from tests.pricing import media_files


def said(role, *blocks):
    return {
        "role": role,
        "content": [
            {"type": "text", "text": each} if isinstance(each, str) else each for each in blocks
        ],
    }


@pytest.mark.parametrize("later", range(0, 1_500, 300))
def test_a_provider_run_call_stays_with_a_result_that_comes_two_messages_later(caller, later):
    call = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    result = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    body = write_body(ANTHROPIC, long_history())
    body["messages"] += [said("assistant", text(600), call), said("user", "Well?")]
    body["messages"] += [said("assistant", result, text(later + 1)), said("user", "Go on.")]
    fitted = fit(caller(), ANTHROPIC, body)
    assert fitted.kinds == ["SUMMARIZED"]
    for request in (fitted.reply.body, *fitted.summary_requests):
        assert request.count(b'"srvtoolu_1"') in (0, 2)


def test_the_only_declaration_of_a_tool_outlives_the_cut(caller):
    declared = {
        "type": "additional_tools",
        "role": "developer",
        "tools": [{"type": "function", "name": "deploy"}],
    }
    body = write_body(RESPONSES, long_history())
    body["input"].insert(3, declared)
    fitted = fit(caller(), RESPONSES, body)
    assert fitted.kinds == ["SUMMARIZED"]
    assert declared in fitted.body["input"]


def test_history_before_the_providers_own_compaction_is_not_summarised_again(caller):
    body = write_body(ANTHROPIC, [User(f"FORGOTTEN {text(30_000)}")])
    body["messages"].append(
        said("assistant", {"type": "compaction", "content": "KEPT BY THE PROVIDER"})
    )
    body["messages"] += write_body(ANTHROPIC, long_history(30))["messages"]
    fitted = fit(caller(), ANTHROPIC, body)
    shown = b"".join(fitted.summary_requests)
    assert (b"KEPT BY THE PROVIDER" in shown, b"FORGOTTEN" in shown) == (True, False)
    assert TASK.encode() in fitted.reply.body


def test_generated_images_give_way_where_bytes_are_the_limit(caller):
    body = write_body(RESPONSES, [User(TASK)])
    for number in range(12):
        image = {"type": "image_generation_call", "id": f"ig_{number}", "result": png()}
        body["input"] += [image, {"role": "user", "content": "Another."}]
    agent = caller(200_000, model="gpt-5")
    agent.record_error(agent.decide((RESPONSES, body)), "Request Entity Too Large", status=413)
    agent.record_error(agent.decide((RESPONSES, body)), "Request Entity Too Large", status=413)
    fitted = fit(agent, RESPONSES, body)
    results = [item["result"] for item in fitted.body["input"] if "result" in item]
    assert (fitted.kinds, results[0], results[-1]) == (["MEDIA_REMOVED"], ONE_PIXEL, png())


def test_a_fetched_document_becomes_a_note_in_the_providers_own_form(caller):
    data = base64.b64encode(media_files.pdf(1, "words") + b"%" * 400_000).decode()
    document = {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": data},
    }
    call = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_fetch", "input": {}}
    content = {"type": "web_fetch_result", "url": "https://example.com/a.pdf", "content": document}
    result = {"type": "web_fetch_tool_result", "tool_use_id": "srvtoolu_1", "content": content}
    body = write_body(ANTHROPIC, [User(TASK)])
    body["messages"] += [said("assistant", call, result, "Read."), said("user", "Go on.")]
    agent = caller(200_000, model="claude-sonnet-4-5")
    agent.record_error(
        agent.decide((ANTHROPIC, body)),
        "Request body exceeds the limit of 200000 bytes",
        status=413,
    )
    fitted = fit(agent, ANTHROPIC, body)
    assert (fitted.reply.status, fitted.kinds) == (pb.FIT_STATUS_FITS, ["MEDIA_REMOVED"])
    source = fitted.body["messages"][1]["content"][1]["content"]["content"]["source"]
    assert (source["type"], source["media_type"]) == ("text", "text/plain")
    assert len(json.dumps(source)) < 200
