import base64
import gzip
import json

import pytest

from tests.support.recordings import recordings_folder

# Under dsh each of these messages costs 400 / 4 + 4 + 4 = 108.
MESSAGES = [{"role": role, "content": "x" * 400} for role in ("user", "assistant", "user")]
COMMON = {"format": "openai-chat", "model": "gpt-4o"}
RUN = COMMON | {
    "messages": MESSAGES,
    "steps": [{"n_messages": 1, "input_tokens": 100}, {"n_messages": 3, "input_tokens": 300}],
}
CONVERSATION = COMMON | {"steps": [{"request": {"messages": MESSAGES[:1]}, "input_tokens": 120}]}
LOG = "".join(json.dumps(line) + "\n" for line in (RUN, CONVERSATION))


def replay(run, *arguments):
    return json.loads(run("replay", "--json", *arguments))


def test_the_figures_are_those_worked_out_on_paper(run, tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text(LOG)
    figures = replay(run, path, "--policy", "dsh")["dsh"]["openai"]
    assert figures["cold"] == pytest.approx(12 / 120)
    assert figures["cold_runs"] == pytest.approx((8 + 24) / 400)
    assert figures["growth"] == pytest.approx(16 / 200)
    assert figures["media"] is None
    assert "3 steps" in run("replay", path)


def test_a_log_as_people_save_it_reads_the_same(run, tmp_path):
    plain, packed = tmp_path / "log.jsonl", tmp_path / "LOG.JSONL.GZ"
    plain.write_text(LOG)
    saved = LOG.replace("\n", "\r\n\r\n").replace(": 120}", ": 120.0}")
    packed.write_bytes(gzip.compress(saved.encode("utf-8-sig")))
    assert replay(run, packed) == replay(run, plain)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no step"),
        (LOG.encode() + b"{", "log.jsonl:3: not a line of JSON"),
        (LOG.encode("utf-16"), "not UTF-8"),
        (b'{"steps": [{}]}', "input_tokens"),
        (json.dumps(RUN | {"format": "soap"}).encode(), "steps[0].format"),
        (json.dumps(RUN | {"messages": []}).encode(), "n_messages"),
        (json.dumps(RUN | {"model": ""}).encode(), "model: missing"),
    ],
    ids=range(7),
)
def test_a_bad_log_is_refused_with_the_place(run, tmp_path, data, cause):
    path = tmp_path / "log.jsonl"
    path.write_bytes(data)
    assert cause in run("replay", path, status=1)


def chat(messages, tokens):
    response = {"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 1}}
    return {"request": {"model": "gpt-4o", "messages": messages}, "response": response}


def entry(url, request, response):
    sent = {"method": "POST", "url": url, "postData": {"text": json.dumps(request)}}
    saved = {"text": base64.b64encode(response.encode()).decode(), "encoding": "base64"}
    return {"request": sent, "response": {"status": 200, "content": saved}}


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


OTHER_AGENT = [{"role": "user", "content": "y" * 400}]
PAIRS = [chat(MESSAGES[:1], 100), chat(OTHER_AGENT, 120), chat(MESSAGES, 300)]


def test_pairs_of_interleaved_agents_are_scored_as_their_own_conversations(run, tmp_path):
    figures = replay(run, write_lines(tmp_path / "pairs.jsonl", PAIRS), "--policy", "dsh")
    assert figures["dsh"]["all"]["cold"] == pytest.approx((8 + 12 + 24) / 520)
    assert figures["dsh"]["all"]["follow_up_growth"] == pytest.approx(16 / 200)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_har_file_gives_the_figures_of_the_same_pairs(run, tmp_path, indent):
    url = "https://llm.example/v1/chat/completions"
    entries = [
        entry(url, pair["request"], f"data: {json.dumps(pair['response'])}\n\ndata: [DONE]\n\n")
        | {"startedDateTime": f"2030-01-01T00:00:0{second}Z"}
        for second, pair in enumerate(PAIRS)
    ]
    page = {"request": {"method": "GET", "url": "https://llm.example/"}, "response": {}}
    har = tmp_path / "capture.har"
    text = json.dumps({"log": {"entries": [page, *reversed(entries)]}}, indent=indent)
    har.write_text(text, "utf-8-sig", newline="\r\n")
    assert replay(run, har) == replay(run, write_lines(tmp_path / "pairs.jsonl", PAIRS))


def test_the_url_names_the_model_and_the_response_settles_the_format(run, tmp_path):
    gemini = {
        "url": "https://llm.example/v1beta/models/gemini-2.5-pro:generateContent?key=secret",
        "request": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
        "response": {"candidates": [], "usageMetadata": {"promptTokenCount": 2}},
    }
    usage = {"input_tokens": 8, "cache_read_input_tokens": 92}
    anthropic = {
        "request": {"url": "/v1/messages", "body": {"model": "glm-5", "messages": MESSAGES[:1]}},
        "response": {"status_code": 200, "body": json.dumps({"type": "message", "usage": usage})},
    }
    path = write_lines(tmp_path / "pairs.jsonl", [gemini, anthropic])
    figures = replay(run, path, "--policy", "dsh")["dsh"]
    assert figures["gemini"]["steps"] == 1
    assert figures["glm"]["cold"] == pytest.approx(8 / 100)


def test_a_moving_cache_marker_does_not_end_a_conversation(run, tmp_path):
    marked = {"type": "text", "text": "x" * 400, "cache_control": {"type": "ephemeral"}}
    pairs = [chat([{"role": "user", "content": [marked]}], 100), chat(MESSAGES, 300)]
    figures = replay(run, write_lines(tmp_path / "pairs.jsonl", pairs))
    assert figures["dsh"]["all"]["follow_up_growth"] is not None


def test_calls_that_cannot_be_scored_are_counted_and_the_rest_are_played(run, tmp_path):
    remote = {"type": "image_url", "image_url": {"url": "https://llm.example/a.png"}}
    pairs = [
        PAIRS[0],
        chat([{"role": "user", "content": [remote]}], 900),
        PAIRS[1] | {"response": {"error": {"message": "Overloaded"}}},
        PAIRS[1] | {"response": None},
        {"url": "https://llm.example/log?key=secret", "request": {"event": 1}, "response": ""},
    ]
    embedding = {"object": "list", "data": [], "usage": {"prompt_tokens": 1, "total_tokens": 1}}
    pairs.append({"request": {"model": "embedder", "input": "x"}, "response": embedding})
    pairs.append(PAIRS[1] | {"response": {"input_tokens": 9}})
    path = write_lines(tmp_path / "pairs.jsonl", pairs)
    path.write_text(path.read_text() + '{"request": {"model')
    output = run("replay", path)
    assert "cut off: 1" in output
    assert "2 steps, 1 of them opaque" in output
    assert f"no usage in the response: 1, the first at {tmp_path}/pairs.jsonl:3" in output
    assert "was not saved: 1" in output
    assert "not model calls: 1" in output
    assert "cannot be read as model calls: 1" in output
    assert "only count tokens: 1" in output
    assert "secret" not in output


@pytest.mark.parametrize(
    "data",
    [
        b"model,tokens\ngpt-4o,8\n",
        json.dumps(PAIRS[0]["request"]).encode(),
        json.dumps(PAIRS, indent=2).encode(),
        b'{"log": {"entries": [',
        b'{"log": "started"}',
        b"\x89PNG\r\n",
    ],
    ids=["csv", "a request", "an array", "a cut HAR", "another log", "binary"],
)
def test_any_other_file_is_told_the_formats(run, tmp_path, data):
    path = tmp_path / "other.json"
    path.write_bytes(data)
    message = run("replay", path, status=1)
    assert all(words in message for words in ("other.json", "HAR", "pairs", '"steps"'))


def test_the_recordings_meet_the_accuracy_targets(run):
    names = ("text", "media", "runs", "opaque")
    files = (recordings_folder() / f"{name}.jsonl.gz" for name in names)
    figures = replay(run, "--policy", "default", *files)["default"]["all"]
    assert figures["cold"] < 0.04
    assert figures["media"] < 0.10
    assert figures["cold_bound_holds"] > 0.95
    assert figures["cold_runs"] < 0.015
    assert figures["growth"] < 0.04
    assert figures["anchored_bound_holds"] > 0.99
    assert figures["anchored_bound_excess"] < 0.015
    assert figures["implausible"] < 0.005
