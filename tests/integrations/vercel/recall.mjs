// An agent of the AI SDK with the recall tool. It prints its model's last answer.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { Client, recallToolSet } from "ctxbudget-client";
import { z } from "zod";
import { DAYS, readLog, scriptedModel, WINDOW } from "./typescript_recall_model.mjs";

const fetch = new Client({ timeoutMs: 60_000 }).fetch({
  contextWindow: WINDOW,
  fetch: scriptedModel(),
});
const inputSchema = z.object({ day: z.number() });
const { text } = await generateText({
  model: createOpenAI({ apiKey: "none", fetch }).chat("gpt-4o"),
  maxOutputTokens: 100,
  prompt: "Read the harbour log.",
  tools: { ...recallToolSet, read_log: tool({ inputSchema, execute: readLog }) },
  stopWhen: stepCountIs(DAYS + 2),
});
console.log(text);
