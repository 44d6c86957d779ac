// What `fetch` and `send` must do in JavaScript alone. The provider is a function in this process.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, Format, RemedyKind } from "ctxbudget-client";

const CHAT_URL = "http://localhost/v1/chat/completions";
const client = new Client({ timeoutMs: 60_000 });
after(() => client.close());

const words = (count) => " word".repeat(count);
const turns = (...texts) =>
  texts.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content }));
const chat = (...texts) => ({ model: randomUUID(), max_tokens: 100, messages: turns(...texts) });
// The service remembers summaries, so each history is a new one.
const long = () =>
  chat(`task ${randomUUID()}`, ...Array.from({ length: 10 }, (_, at) => at + words(1000)));
const post = (body, more) => ({ method: "POST", body: JSON.stringify(body), ...more });
const answer = {
  choices: [{ message: { role: "assistant", content: "<summary>a summary</summary>" } }],
};
const event = (data) => `data: ${JSON.stringify(data)}\r\n\r\n`;
const textChunk = event({ choices: [{ delta: { content: 'é "usage": {' } }], usage: null });
const usageChunk = event({ choices: [], usage: { prompt_tokens: 21 } });

/** A fitting fetch, with the requests that its provider got and the events that it told of. */
function fitting(reply = () => Response.json(answer), options = {}) {
  const [requests, events] = [[], []];
  const provider = async (input, init) => {
    const request = new Request(input, init);
    requests.push({ headers: request.headers, text: await request.text() });
    return reply();
  };
  const fetch = client.fetch({ fetch: provider, onEvent: (each) => events.push(each), ...options });
  return { fetch, requests, events };
}

function streamOf(chunks) {
  const encoded = (async function* () {
    for await (const chunk of chunks) yield Buffer.from(chunk);
  })();
  const headers = { "content-type": "text/event-stream" };
  return new Response(ReadableStream.from(encoded), { headers });
}

async function anchorOf({ sessionId }) {
  await client.flush();
  return (await client.inspect({ sessionId })).anchors[0]?.promptTokens;
}

test("a Request, bytes and a stream are all fitted, and numbers keep their digits", async () => {
  const seed = '"seed":12345678901234567891';
  const text = () => JSON.stringify(long()).replace("{", `{${seed},`);
  const init = { method: "POST", headers: { "x-kept": "yes" }, duplex: "half" };
  for (const call of [
    [new Request(CHAT_URL, { ...init, body: text() })],
    [new URL(CHAT_URL), { ...init, body: Buffer.from(text()) }],
    [CHAT_URL, { ...init, body: new Blob([text()]).stream() }],
  ]) {
    const { fetch, requests } = fitting(undefined, { contextWindow: 8000 });
    assert.deepEqual(await (await fetch(...call)).json(), answer);
    assert.ok(requests.length > 1 && requests.every(({ headers }) => headers.has("x-kept")));
    assert.ok(requests.at(-1).text.includes("a summary") && requests.at(-1).text.includes(seed));
  }
});

test("only the usage chunk is hidden, however the stream is cut", async () => {
  const first = event({ choices: [], prompt_filter_results: [] });
  const bytes = [...Buffer.from(`${first}${textChunk}${usageChunk}data: [DONE]`)];
  const { fetch, events } = fitting(() => streamOf(bytes.map((byte) => [byte])));
  const response = await fetch(CHAT_URL, post({ ...chat(words(15)), stream: true }));
  assert.equal(await response.text(), `${first}${textChunk}data: [DONE]`);
  assert.equal(await anchorOf(events[0]), 21);
});

test("a stream is reported if it is long, breaks or is left", async () => {
  async function* breaking() {
    yield usageChunk;
    throw new Error("cut");
  }
  const endings = [
    [[...Array(500).fill(textChunk.repeat(1000)), usageChunk], (each) => each.arrayBuffer()],
    [breaking(), (each) => assert.rejects(each.text(), /cut/)],
    [
      [usageChunk, textChunk, textChunk],
      async (each) => {
        for await (const _ of each.body) break;
      },
    ],
  ];
  for (const [chunks, end] of endings) {
    const { fetch, events } = fitting(() => streamOf(chunks));
    const request = { ...chat(words(15)), stream: true, stream_options: { include_usage: true } };
    await end(await fetch(CHAT_URL, post(request)));
    assert.equal(await anchorOf(events[0]), 21);
  }
});

test("a stream that is never read is reported once it is collected, or its client closes", async () => {
  const request = () => post({ ...chat(words(15)), stream: true });
  const dropping = fitting(() => streamOf([usageChunk, textChunk]));
  await dropping.fetch(CHAT_URL, request()).then(() => undefined);
  let anchor;
  for (let tries = 0; tries < 100 && !anchor; tries++) {
    globalThis.gc();
    await sleep(20);
    anchor = await anchorOf(dropping.events[0]);
  }
  assert.equal(anchor, 21);

  const [own, sessionId] = [new Client({ timeoutMs: 60_000 }), randomUUID()];
  const fetch = own.fetch({ fetch: async () => streamOf([usageChunk, textChunk]) });
  const held = await fetch(CHAT_URL, {
    ...request(),
    headers: { "x-ctxbudget-session": sessionId },
  });
  await own.close();
  assert.equal(await anchorOf({ sessionId }), 21);
  assert.equal(await held.text(), textChunk);
});

test("a refusal in place of a stream's first event is cured, or passed on whole", async () => {
  const refusal = (message) => `: working\n\n${event({ error: { message } })}data: [DONE]`;
  const replies = [
    streamOf(refusal("prompt is too long: 10100 tokens > 8000 maximum")),
    streamOf([textChunk]),
    streamOf(refusal("Overloaded")),
  ];
  const request = post({ ...long(), stream: true });
  const { fetch } = fitting(() => replies.shift(), { summaries: false });
  assert.equal(await (await fetch(CHAT_URL, request)).text(), textChunk);
  assert.equal(await (await fetch(CHAT_URL, request)).text(), refusal("Overloaded"));
});

test("a callback that throws or rejects breaks no request, and is logged once", async (t) => {
  const warn = t.mock.method(console, "warn", () => undefined);
  for (const onEvent of [() => assert.fail("a bug"), async () => assert.fail("a bug")]) {
    assert.ok((await fitting(undefined, { onEvent }).fetch(CHAT_URL, post(chat("hello")))).ok);
  }
  assert.equal(warn.mock.callCount(), 1);
});

test("an aborted request is not sent", async () => {
  const { fetch, requests } = fitting();
  const signal = AbortSignal.abort(new Error("enough"));
  await assert.rejects(fetch(CHAT_URL, post(chat("hello"), { signal })), /enough/);
  assert.deepEqual(requests, []);
});

test("a chain of responses stays in one session", async () => {
  let count = 0;
  const output = [{ type: "message", content: [{ type: "output_text", text: "ok" }] }];
  const { fetch, events } = fitting(() => {
    const usage = { input_tokens: 1000 * ++count, output_tokens: 0 };
    return Response.json({ id: `resp_${count}`, output, usage });
  });
  const request = { model: randomUUID(), input: words(1000) };
  for (const previous_response_id of [undefined, "resp_1", "resp_2"]) {
    await fetch("http://localhost/v1/responses", post({ ...request, previous_response_id }));
  }
  assert.equal(new Set(events.map(({ sessionId }) => sessionId)).size, 1);
  assert.ok(events.at(-1).decision.measurement.tokens > 2900);
});

test("one-off calls are forgotten before a conversation with a summary", async () => {
  const { fetch, requests } = fitting(undefined, { contextWindow: 8000 });
  const request = post(long());
  await fetch(CHAT_URL, request);
  const closed = new Client();
  await closed.close();
  const options = { state: fetch.save(), maxConversations: 20 };
  const later = closed.fetch({ ...options, fetch: async () => Response.json(answer) });
  for (let number = 0; number < 100; number++) await later(CHAT_URL, post(chat(`${number}`)));
  const state = later.save();
  assert.equal(JSON.parse(state).conversations.length, 20);

  const restored = fitting(undefined, { contextWindow: 8000, state: `\uFEFF${state}\r\n` });
  await restored.fetch(CHAT_URL, request);
  const sent = (each) => JSON.parse(each.text).messages;
  assert.deepEqual(restored.requests.map(sent), [sent(requests.at(-1))]);
  assert.throws(() => client.fetch({ state: state.replace('"count":', '"count":-') }), /damaged/);
});

test("a memory of version 1 opens whole, also after it has been saved again", async () => {
  // Written by release 0.1.0: a summarised agent, a named one, and a chain.
  const sample = readFileSync(new URL("typescript_memory_v1.json", import.meta.url), "utf8");
  const ids = JSON.parse(sample).conversations.map(({ session }) => session.session_id);
  const said = (text) => ({ role: "user", content: [{ type: "input_text", text }] });
  const replied = (content) => ({ role: "assistant", content });
  const middle = Array.from({ length: 10 }, (_, at) => (at % 2 ? said : replied)(at + words(1000)));
  const output = [
    { type: "message", content: [{ type: "output_text", text: "<summary>new</summary>" }] },
  ];
  // The saved request ended with a reminder, which this one has dropped.
  const input = [
    said("the task"),
    ...middle,
    replied("ok"),
    said("go on"),
    replied("ok"),
    said("more"),
  ];

  for (const state of [sample, client.fetch({ state: sample }).save()]) {
    const options = { contextWindow: 8000, backgroundSummaries: false, state };
    const { fetch, requests, events } = fitting(() => Response.json({ output }), options);
    async function step(body, headers) {
      const request = post({ model: "gpt-4o", max_output_tokens: 100, ...body }, { headers });
      await fetch("http://localhost/v1/responses", request);
      return [
        events.at(-1).sessionId,
        requests.at(-1).text.includes("Ten long messages were read"),
      ];
    }
    const [stranger, sawSummary] = await step({ instructions: "Work for Bo.", input });
    assert.ok(!ids.includes(stranger) && !sawSummary);
    assert.deepEqual(await step({ instructions: "Work for Ada.", input }), [ids[0], true]);
    assert.deepEqual(await step({ input: "hello" }, { "x-ctxbudget-session": ids[1] }), [
      ids[1],
      false,
    ]);
    assert.deepEqual(await step({ input: "hello", previous_response_id: "resp_5" }), [
      ids[2],
      false,
    ]);
    assert.ok(events.at(-1).decision.measurement.localTokens > 1000);
  }
});

test("send hands on the caller's own objects, and changes none", async () => {
  const session = client.session(randomUUID(), { format: Format.OPENAI_CHAT, contextWindow: 8000 });
  const request = { ...long(), tools: [], fetchOptions: () => undefined, apiKey: "a-key" };
  request.messages.push(
    { role: "assistant", content: "Done." },
    { role: "user", content: "Thanks." },
  );
  const before = JSON.stringify(request);
  let sent;
  assert.equal(await session.send(request, (each) => ((sent = each), answer)), answer);
  assert.ok(sent.messages.length < request.messages.length);
  assert.equal(sent.messages.at(-1), request.messages.at(-1));
  for (const key of ["tools", "fetchOptions", "apiKey"]) assert.equal(sent[key], request[key]);
  assert.equal(JSON.stringify(request), before);

  // A message that is changed in place no longer matches the summary that was made of it.
  let calls = 0;
  await session.send(request, () => (calls++, answer));
  assert.equal(calls, 1);
  request.messages[1].content += " and more";
  await session.send(request, () => (calls++, answer));
  assert.ok(calls > 2);
});

test("bytes stay bytes in a Bedrock message that was rewritten", async () => {
  const remedies = [];
  const onEvent = ({ remedy }) => remedy && remedies.push(remedy.kind);
  const options = { format: Format.BEDROCK_CONVERSE, contextWindow: 12_000, onEvent };
  const bytes = Buffer.from(
    "89504e470d0a1a0a0000000d494844520000004000000040080200000000000000",
    "hex",
  );
  const content = [{ text: words(40_000) }, { image: { format: "png", source: { bytes } } }];
  const messages = [
    { role: "user", content: [{ text: "the task" }] },
    { role: "assistant", content: [{ toolUse: { toolUseId: "a", name: "read", input: {} } }] },
    { role: "user", content: [{ toolResult: { toolUseId: "a", content } }] },
  ];
  const request = { modelId: randomUUID(), inferenceConfig: { maxTokens: 100 }, messages };
  const sent = await client.session(randomUUID(), options).send(request, (each) => each);
  assert.deepEqual(remedies, [RemedyKind.SHORTENED]);
  assert.deepEqual(sent.messages[2].content[0].toolResult.content.at(-1).image.source, { bytes });
});

test("closing waits for reports in the background", async () => {
  const own = new Client({ timeoutMs: 60_000 });
  const session = own.session(randomUUID(), { format: Format.OPENAI_CHAT });
  await session.decide(chat(words(15)));
  const response = { choices: [], usage: { prompt_tokens: 21 } };
  assert.equal(await session.record(response, { background: true }), undefined);
  await own.close();
  assert.equal(await anchorOf({ sessionId: session.id }), 21);
});
