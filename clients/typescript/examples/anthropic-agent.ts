// A tool-using agent on Anthropic's SDK, with streamed answers. It keeps its whole history, which
// outgrows the model's window. The `fetch` line is all that it takes to survive that.

import Anthropic from "@anthropic-ai/sdk";
import { Action, Client, RemedyKind, type SessionEvent } from "ctxbudget-client";

const { PROVIDER_URL, PROVIDER_API_KEY, PROVIDER_MODEL: model = "stand-in" } = process.env;
const provider = new Anthropic({
  baseURL: PROVIDER_URL ?? "http://127.0.0.1:8089",
  apiKey: PROVIDER_API_KEY ?? "none",
  authToken: null,
  fetch: new Client().fetch({ onEvent: show }),
});

const tools: Anthropic.Tool[] = [
  {
    name: "read_log",
    description: "Read one day of the harbour log.",
    input_schema: { type: "object", properties: { day: { type: "integer" } }, required: ["day"] },
  },
];
const messages: Anthropic.MessageParam[] = [
  { role: "user", content: "Read days 1 to 20 of the log, one at a time, then sum them up." },
];

function readLog({ day }: { day: number }): string {
  return `Day ${day}: a ship came in, unloaded its grain and left with the tide.\n`.repeat(100);
}

function show({ decision, remedy, summary }: SessionEvent): void {
  if (summary) console.log(`summary: ${summary.explanation}`);
  else if (decision) console.log(`${Action[decision.action]}: ${decision.explanation}`);
  else console.log(`${RemedyKind[remedy.kind]}: ${remedy.explanation}`);
}

for (let step = 0; ; step++) {
  if (step === 100) throw new Error("the agent did not finish");
  const { content } = await provider.messages
    .stream({ model, max_tokens: 1000, tools, messages })
    .on("text", (text) => process.stdout.write(text))
    .finalMessage();
  const results = content
    .filter((block) => block.type === "tool_use")
    .map(({ id, input }) => ({
      type: "tool_result" as const,
      tool_use_id: id,
      content: readLog(input as { day: number }),
    }));
  if (results.length === 0) break;
  messages.push({ role: "assistant", content }, { role: "user", content: results });
}
console.log();
