// The TypeScript client with what the providers' own SDKs take, return and throw.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { createServer } from "node:net";
import { after, test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import { Client, FailureKind, Format, recallHistory, recallTool } from "ctxbudget-client";
import OpenAI from "openai";
import { DAYS, FACT, readLog, scriptedModel, WINDOW } from "./typescript_recall_model.mjs";

const gpt = new OpenAI({ baseURL: `${process.env.PROVIDER_URL}/v1`, apiKey: "none" });
const claude = new Anthropic({ baseURL: process.env.PROVIDER_URL, apiKey: "none" });
const client = new Client({ timeoutMs: 60_000 });
after(() => client.close());

const chat = (content) => ({ model: "m", max_tokens: 99, messages: [{ role: "user", content }] });
const withUsage = { stream_options: { include_usage: true } };
const apis = [
  [Format.OPENAI_CHAT, gpt.chat.completions, chat, withUsage],
  [Format.OPENAI_RESPONSES, gpt.responses, (input) => ({ model: "m", input }), {}],
  [Format.ANTHROPIC_MESSAGES, claude.messages, chat, {}],
];

async function decided(format, request) {
  const session = client.session(randomUUID(), { format, model: randomUUID() });
  await session.decide(request);
  return session;
}

async function drain(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

for (const [format, api, build, streaming] of apis) {
  test(`${Format[format]}: answers, streams and errors`, async () => {
    const request = build("hello");
    const answer = await api.create(request);
    const counted = answer.usage.prompt_tokens ?? answer.usage.input_tokens;
    const live = () => api.create({ ...request, ...streaming, stream: true });
    for (const recordable of [answer, answer.usage, await drain(await live())]) {
      const session = await decided(format, request);
      assert.equal((await session.record(recordable)).promptTokens, counted);
    }
    for (const open of [live, () => api.stream({ ...request, ...streaming })]) {
      const session = await decided(format, request);
      const stream = await open();
      await assert.rejects(session.record(stream), /recordStream/);
      assert.ok((await drain(session.recordStream(stream))).length >= 3);
      assert.equal((await session.decide(request)).measurement.tokens, counted);
    }

    const long = build("word ".repeat(20_000));
    const error = await api.create(long).catch((thrown) => thrown);
    const { failure } = await (await decided(format, long)).recordError(error);
    assert.deepEqual([failure.kind, failure.limit], [FailureKind.CONTEXT_OVERFLOW, 20_000]);
  });
}

test("OpenAI's tool runner gets a fact that was cut with one call of the recall tool", async () => {
  const fetch = client.fetch({ contextWindow: WINDOW, fetch: scriptedModel() });
  const sdk = new OpenAI({ baseURL: "http://localhost/v1", apiKey: "none", fetch, maxRetries: 0 });
  const runnable = [
    { ...recallTool(Format.OPENAI_CHAT).function, function: recallHistory },
    { name: "read_log", parameters: { type: "object" }, function: readLog, parse: JSON.parse },
  ];
  const tools = runnable.map((each) => ({ type: "function", function: each }));
  const request = { ...chat("Read the harbour log."), model: "gpt-4o", tools };
  const runner = sdk.chat.completions.runTools(request, { maxChatCompletions: DAYS + 2 });
  assert.equal(await runner.finalContent(), FACT);
});

test("send cures a refusal that comes third in the SDK's stream, which keeps its methods", async () => {
  const error = {
    code: "context_length_exceeded",
    message: "prompt is too long: 10100 tokens > 8000 maximum",
  };
  const opening = [{ type: "response.created" }, { type: "response.in_progress" }];
  const cured = [...opening, { type: "response.output_text.delta", delta: "ok" }];
  const roles = ["user", "assistant"];
  const input = Array.from({ length: 11 }, (_, at) => ({
    role: roles[at % 2],
    content: at + " word".repeat(1000),
  }));
  // The SDK yields the first, and throws the second.
  for (const refusal of [
    { type: "response.failed", response: { error } },
    { type: "error", error },
  ]) {
    const replies = [[...opening, refusal], cured];
    const fetch = async () =>
      new Response(
        replies
          .shift()
          .map((each) => `data: ${JSON.stringify(each)}\n\n`)
          .join(""),
      );
    const sdk = new OpenAI({ baseURL: "http://localhost/v1", apiKey: "none", fetch });
    const session = client.session(randomUUID(), {
      format: Format.OPENAI_RESPONSES,
      summaries: false,
    });
    const request = { model: randomUUID(), input, max_output_tokens: 100, stream: true };
    const stream = await session.send(request, (each) => sdk.responses.create(each));
    assert.deepEqual(await Promise.all(stream.tee().map(drain)), [cured, cured]);
  }
});

test("send leaves a stream helper's first text to its listeners", async () => {
  const session = client.session(randomUUID(), { format: Format.ANTHROPIC_MESSAGES });
  const stream = await session.send(chat("hello"), (each) => claude.messages.stream(each));
  let heard = "";
  const text = await stream.on("text", (each) => (heard += each)).finalText();
  assert.ok(text.length > 0);
  assert.equal(heard, text);
});

test("any thrown value can be recorded", async () => {
  const session = await decided(Format.OPENAI_CHAT, chat("hello"));
  for (const thrown of [new TypeError("fetch failed"), "text", undefined, { status: "500" }]) {
    assert.equal((await session.recordError(thrown)).failure.kind, FailureKind.OTHER);
  }
  const throttled = Object.assign(new Error("slow down"), { $metadata: { httpStatusCode: 429 } });
  assert.equal((await session.recordError(throttled)).failure.kind, FailureKind.RATE_LIMIT);
});

test("bytes in a request travel as base64", async () => {
  const png = Buffer.from(
    "89504e470d0a1a0a0000000d494844520000040000000400080200000000000000",
    "hex",
  );
  const prices = [];
  for (const bytes of [png.toString("base64"), png, new Uint8Array(png)]) {
    const session = client.session(randomUUID(), { format: Format.BEDROCK_CONVERSE });
    const content = [{ image: { format: "png", source: { bytes } } }];
    const request = { modelId: "claude-sonnet-4-5", messages: [{ role: "user", content }] };
    prices.push((await session.decide(request)).measurement.localTokens);
  }
  assert.ok(prices[0] > 1000);
  assert.equal(new Set(prices).size, 1);
});

test("a stream that is left or breaks is recorded, and a long one by its ends", async () => {
  async function* stream(deltas, error) {
    yield { type: "message_start", message: { usage: { input_tokens: 15 } } };
    const delta = { type: "content_block_delta", delta: { text: "x".repeat(1000) } };
    for (let count = 0; count < deltas; count++) yield delta;
    if (error) throw error;
  }
  const endings = [
    async (session) => {
      for await (const _ of session.recordStream(stream(5))) break;
    },
    (session) => assert.rejects(drain(session.recordStream(stream(5, new Error("cut")))), /cut/),
    (session) => drain(session.recordStream(stream(40_000))),
  ];
  for (const end of endings) {
    const session = await decided(Format.ANTHROPIC_MESSAGES, chat("hello"));
    await end(session);
    assert.equal((await session.decide(chat("hello"))).measurement.tokens, 15);
  }
});

test("an abort ends a call with its reason, even when failing open", async (t) => {
  const controller = new AbortController();
  const silent = createServer((socket) => {
    t.after(() => socket.destroy());
    controller.abort(new Error("enough"));
  });
  await new Promise((listening) => silent.listen(0, "127.0.0.1", listening));
  t.after(() => silent.close());
  const address = `127.0.0.1:${silent.address().port}`;
  const waiting = new Client({ address, failOpen: true, timeoutMs: 60_000 });
  const session = waiting.session("s", { format: Format.OPENAI_CHAT });
  await assert.rejects(session.decide(chat("hello"), { signal: controller.signal }), /enough/);
  waiting.close();
  await assert.rejects(session.decide(chat("hello")), /closed/);
});
