// A scripted model behind a `fetch`, in Chat Completions. It reads a log, far past its window, and
// then needs a fact from day 3 that no summary mentions. Only `recall_history` can give it that.

import assert from "node:assert/strict";

export const WINDOW = 8000;
export const DAYS = 30;
export const FACT = "amber lantern";

export function readLog({ day }) {
  const fact = day === 3 ? `The pilot said that his watchword is ${FACT}.\n` : "";
  const routine = `On day ${day} a ship came in, unloaded its grain and left.\n`.repeat(20);
  return routine + fact + routine;
}

export function scriptedModel() {
  let turn = 0;
  const call = (name, input) => {
    const called = { name, arguments: JSON.stringify(input) };
    return { tool_calls: [{ id: `call_${turn}`, type: "function", function: called }] };
  };

  function reply({ messages, tools }) {
    const last = messages.at(-1);
    if (JSON.stringify(last).includes("</summary>") && last.role === "user") {
      return { content: "<summary>Ships brought grain each day.</summary>" };
    }
    turn += 1;
    if (turn <= DAYS) return call("read_log", { day: turn });
    if (turn > DAYS + 1)
      return { content: /watchword is ([a-z ]+)/.exec(last.content)?.[1] ?? "?" };
    assert.ok(!JSON.stringify(messages).includes(FACT), "the fact was never cut");
    const { parameters } = tools.find((tool) => tool.function.name === "recall_history").function;
    assert.deepEqual(Object.keys(parameters.properties), ["query", "ref"]);
    return call("recall_history", { query: "pilot watchword" });
  }

  return async (_, { body }) => {
    const message = { role: "assistant", content: null, ...reply(JSON.parse(body)) };
    const finish_reason = message.tool_calls ? "tool_calls" : "stop";
    return Response.json({ id: `chat_${turn}`, choices: [{ index: 0, message, finish_reason }] });
  };
}
