/** The tool with which a model reads history that was cut. Fit answers it in the next request. */

import { Format } from "./generated/ctxbudget/v1/budget_pb.js";

const name = "recall_history";
const description =
  "Search the earlier part of this conversation that was removed to fit the context window, and " +
  "read the passages found. Give a query of a few distinctive words, or a ref from a note to read " +
  "on from there.";

/** The tool's function. Its result is a placeholder, which Fit replaces with the passages found. */
export const recallHistory: (input?: unknown) => string = () =>
  "Nothing has been removed from this conversation, so there is nothing to recall.";

/** A new one each time, as SDKs change the schemas that they are given. */
function schema() {
  return {
    type: "object" as const,
    properties: {
      query: { type: "string" as const, description: "Words, names or paths to look for." },
      ref: { type: "string" as const, description: "A ref from a note or from an earlier recall." },
    },
  };
}

function definitions() {
  const parameters = schema();
  const type = "function" as const;
  return {
    [Format.OPENAI_CHAT]: { type, function: { name, description, parameters } },
    [Format.OPENAI_RESPONSES]: { type, name, description, parameters, strict: false },
    [Format.ANTHROPIC_MESSAGES]: { name, description, input_schema: parameters },
    [Format.GEMINI]: { functionDeclarations: [{ name, description, parameters }] },
    [Format.BEDROCK_CONVERSE]: {
      toolSpec: { name, description, inputSchema: { json: parameters } },
    },
  };
}

type Definitions = ReturnType<typeof definitions>;

/** The tool's definition, for the list of tools of a request in that format. */
export function recallTool<F extends keyof Definitions>(format: F): Definitions[F] {
  const all = definitions();
  if (!(format in all))
    throw new TypeError("name the provider's API, as in recallTool(Format.OPENAI_CHAT)");
  return all[format];
}

/** For Vercel's AI SDK: `tools: { ...recallToolSet, ...yours }`. */
export const recallToolSet = {
  [name]: {
    description,
    // A Standard Schema, which spares this package a dependency on the SDK or on Zod.
    inputSchema: {
      "~standard": {
        version: 1 as const,
        vendor: "ctxbudget",
        validate: (value: unknown) => ({ value }),
        jsonSchema: { input: schema, output: schema },
      },
    },
    execute: recallHistory,
  },
};
