// What work in the background must do in Node.js. Each program runs in a process of its own, since
// how that ends is the point, and calls a provider in this one through Node's own `fetch`.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const TIMEOUT_MS = 4000;
// For the cases that do not wait for the timeout to pass.
const PATIENT = { TIMEOUT_MS: 50_000 };
const PRELUDE = `
import { Client } from "ctxbudget-client";
const { URL, MODEL: model, TIMEOUT_MS } = process.env;
const client = new Client({ timeoutMs: Number(TIMEOUT_MS) });
const onEvent = ({ summary }) => summary && console.log(summary.failure ? "failed" : "summary");
const fitted = client.fetch({ contextWindow: 16000, onEvent });
const messages = [{ role: "user", content: "task " + model }];
function grow(steps) {
  for (let step = 0; step < steps; step++) {
    const id = "call_" + messages.length;
    const call = { id, type: "function", function: { name: "read", arguments: "{}" } };
    messages.push({ role: "assistant", tool_calls: [call] });
    messages.push({ role: "tool", tool_call_id: id, content: id + " word".repeat(600) });
  }
}
const body = () => JSON.stringify({ model, max_tokens: 100, messages });
const ask = async (signal) => (await fitted(URL, { method: "POST", body: body(), signal })).json();
async function growUntilASummaryBegins() {
  do grow(1);
  while (!(await ask()).summaries);
}
`;

/** `onSummary` decides when, or whether, each summary call is answered. */
async function provider(t, onSummary) {
  const [summaries, turns] = [[], []];
  const server = createServer(async (request, response) => {
    const { messages } = await json(request);
    const isSummary = messages.at(-1).role === "user";
    (isSummary ? summaries : turns).push(JSON.stringify(messages));
    if (isSummary) await onSummary(response);
    const message = { role: "assistant", content: "<summary>Many words were read.</summary>" };
    response.end(JSON.stringify({ choices: [{ message }], summaries: summaries.length }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const URL = `http://127.0.0.1:${server.address().port}/v1/chat/completions`;
  const own = { URL, MODEL: randomUUID(), TIMEOUT_MS };

  /** Fails unless the program ends by itself, and well: an unhandled rejection would end it badly. */
  function run(program, env) {
    const flags = ["--input-type=module", "--eval", PRELUDE + program];
    const options = { env: { ...process.env, ...own, ...env }, timeout: 60_000 };
    return promisify(execFile)(process.execPath, flags, { ...options, cwd: import.meta.dirname });
  }
  return { run, summaries, turns };
}

const never = () => new Promise(() => undefined);

test("a summary that hangs does not keep a finished program running", async (t) => {
  const { run, summaries } = await provider(t, never);
  await run("await growUntilASummaryBegins();");
  assert.ok(summaries.length > 0);
});

test("a finished program waits for a summary that is nearly done", async (t) => {
  const { run } = await provider(t, () => finished.then(() => sleep(200)));
  const running = run("await growUntilASummaryBegins(); console.log('finished');", PATIENT);
  const finished = once(running.child.stdout, "data");
  assert.match((await running).stdout, /^finished\n(summary\n)+$/);
});

test("a summary that breaks in the background is raised to nobody", async (t) => {
  const { run } = await provider(t, (response) => response.destroy());
  const { stdout } = await run("await growUntilASummaryBegins(); await client.flush();", PATIENT);
  assert.match(stdout, /^(failed\n)+$/);
});

test("a step that waits for a slow summary keeps its program running", async (t) => {
  const { run, summaries, turns } = await provider(
    t,
    () => summaries.length === 1 && sleep(TIMEOUT_MS * 1.5),
  );
  await run("grow(27); await ask();");
  assert.match(turns.at(-1), /Many words were read/);
});

test("an aborted request leaves its summary running, and the retry buys no other", async (t) => {
  const unhurried = await provider(t, () => undefined);
  await unhurried.run("grow(27); await ask();", PATIENT);

  const { run, summaries, turns } = await provider(t, () => sleep(1000));
  const program = `
    import { subscribe } from "node:diagnostics_channel";
    const controller = new AbortController();
    subscribe("undici:request:bodySent", () => controller.abort(new Error("enough")));
    grow(27);
    await ask(controller.signal).catch(({ message }) => console.log(message));
    await ask();
  `;
  const { stdout } = await run(program, PATIENT);
  assert.match(stdout, /^enough\n(summary\n)+$/);
  assert.equal(summaries.length, unhurried.summaries.length);
  assert.equal(turns.length, 1);
  assert.match(turns[0], /Many words were read/);
});

test("reports that no service takes do not keep a finished program running", async (t) => {
  const { run, turns } = await provider(t, never);
  const gone = createServer();
  await once(gone.listen(0, "127.0.0.1"), "listening");
  const CTXBUDGET_ADDRESS = `127.0.0.1:${gone.address().port}`;
  await once(gone.close(), "close");
  const { stderr } = await run("grow(1); await ask();", { CTXBUDGET_ADDRESS });
  assert.equal(turns.length, 1);
  assert.match(stderr, /go on without the service[^]*a report was lost/);
});
