// Drives the packed TypeScript client, as driver.py does the Python one.

import { createInterface } from "node:readline";
import { create, fromJson, toJson } from "@bufbuild/protobuf";
import { Action, Cause, Client, FITTED_HEADER, Format, Purpose, RemedyKind } from "ctxbudget-client";
import { recallHistory, recallTool, ServiceError, UnavailableError } from "ctxbudget-client";
import * as pb from "ctxbudget-client/v1";

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const camelKeys = (object) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [camel(key), value]));
const asJson = (schema, message) => message && toJson(schema, message, { useProtoFieldName: true });
const recorded = async (reply) => asJson(pb.RecordUsageResponseSchema, await reply);

function edit(target, path, value) {
  const parent = path.slice(0, -1).reduce((node, step) => node[step], target);
  if (value !== null) parent[path.at(-1)] = value;
  else if (Array.isArray(parent)) parent.splice(path.at(-1), 1);
  else delete parent[path.at(-1)];
}

let events = [];
function onEvent(event) {
  events.push({ session_id: event.sessionId, ...described(event) });
}

function described({ decision, remedy, observed, summary }) {
  if (summary?.failure) return { summary: "failed" };
  if (summary) return { summary: summary.prepared ? "prepared" : "made" };
  if (decision && observed) return { observed: `CAUSE_${Cause[decision.cause]}` };
  if (decision) return { action: `ACTION_${Action[decision.action]}` };
  return { [observed ? "observed" : "remedy"]: `REMEDY_KIND_${RemedyKind[remedy.kind]}` };
}

function fittingOptions({ summary_timeout: seconds, ...options }) {
  return { onEvent, summaryTimeoutMs: seconds && seconds * 1000, ...camelKeys(options) };
}

const answerOf = (status, body, more) => ({ status, body, events: events.splice(0), ...more });

async function post(url, request) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(request) });
  const body = await response.text();
  if (!response.ok) throw Object.assign(new Error("refused"), { status: response.status, body });
  return body;
}

let client, session, held, decisions, fitted;
const commands = {
  connect({ env, options: { timeout, ...options } }) {
    for (const name in process.env) if (name.startsWith("CTXBUDGET_")) delete process.env[name];
    Object.assign(process.env, env);
    client?.close();
    client = new Client({ ...camelKeys(options), timeoutMs: timeout && timeout * 1000 });
  },
  open({ id, format, options }) {
    session = client.session(id, { format: Format[format], ...fittingOptions(options) });
    [decisions, events] = [[], []];
  },
  async send({ url, request }) {
    try {
      return answerOf(200, await session.send(request, (each) => post(url, each)));
    } catch (error) {
      const { status = 0, body = String(error), budget } = error;
      return answerOf(status, body, { budget });
    }
  },
  http_open({ options = {}, state, max_conversations: maxConversations }) {
    fitted = client.fetch({ state, maxConversations, ...fittingOptions(options) });
    events = [];
  },
  async http({ url, headers, body, timeout, read = true }) {
    const signal = timeout && AbortSignal.timeout(timeout * 1000);
    try {
      const response = await fitted(url, { method: "POST", headers, body, signal });
      const text = read ? await response.text() : await response.body.cancel();
      return answerOf(response.status, text ?? "", { fitted: response.headers.get(FITTED_HEADER) });
    } catch (error) {
      return answerOf(0, String(error), { fitted: null });
    }
  },
  events: () => ({ events: events.splice(0) }),
  close: () => client.close(),
  recall_tool: ({ format }) => ({ tool: recallTool(Format[format]), result: recallHistory() }),
  http_save: () => ({ state: fitted.save() }),
  flush: () => client.flush(),
  async decide({ request, edits = [] }) {
    held = request ?? held;
    for (const [path, value] of edits) edit(held, path, value);
    const decision = await session.decide(held);
    decisions.push(decision);
    return { ...asJson(pb.DecideResponseSchema, decision), unchecked: decision.unchecked };
  },
  record({ response, decision, purpose, background }) {
    const options = { decision: decisions[decision], purpose: Purpose[purpose], background };
    return recorded(session.record(response, options));
  },
  record_usage: ({ tokens }) =>
    recorded(session.record(create(pb.TokenUsageSchema, { uncachedInputTokens: tokens }))),
  record_error: ({ status, body }) => recorded(session.recordError({ status, body })),
  async record_stream({ events }) {
    const passed = [];
    for await (const event of session.recordStream(events)) passed.push(event);
    return { passed_on: passed.length };
  },
  compacted() {
    session.compacted();
    return { generation: session.generation };
  },
  save: () => ({ state: session.save() }),
  async rpc({ method, request }) {
    const { input, output } = pb.BudgetService.method[camel(method)];
    return asJson(output, await client[camel(method)](fromJson(input, request)));
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  let answer;
  try {
    answer = await commands[command.do](command);
  } catch (error) {
    const unavailable = error instanceof UnavailableError;
    const status = error instanceof ServiceError && { code: error.code, unavailable };
    answer = { error: error.message, ...status };
  }
  console.log(JSON.stringify(answer ?? null));
}
client?.close();
