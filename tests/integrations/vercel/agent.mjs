// Runs after the snippet in docs/start.md, which defines `openai`. The job is on stdin.
import { json } from "node:stream/consumers";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const job = await json(process.stdin);
const readLog = tool({
  description: "Read one day of the harbour log.",
  inputSchema: z.object({ day: z.number() }),
  execute: async ({ day }) => job.logs[day],
});
const result = await (job.streamed ? streamText : generateText)({
  model: openai("gpt-6.1-sol"),
  instructions: job.system,
  prompt: job.task,
  tools: { read_log: readLog },
  stopWhen: stepCountIs(job.logs.length),
  // Otherwise the SDK names earlier items by id, which only OpenAI's own server can look up.
  providerOptions: { openai: { store: false } },
});
console.log(await result.text);
