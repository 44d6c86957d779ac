/**
 * Harnesses move their prompt cache markers at each step, which does not make a message another one.
 * Markers are sought only where they go: the same key inside a tool's arguments is content.
 */

import { elements, joinMembers, members } from "./json.js";
import { isObject } from "./sdk.js";

/** Where markers go. */
export interface Marking {
  /** The keys that are markers. */
  keys: string[];
  /** The keys under which the blocks that carry them are found. */
  holders: string[];
  /** By holder, the types of the block that a harness wraps a string in so as to mark it. */
  wrappers: Partial<Record<string, string[]>>;
}

const MARKING: Marking = {
  keys: ["cache_control", "prompt_cache_breakpoint"],
  holders: ["content", "output", "tools"],
  wrappers: { content: ["text", "input_text"], output: ["input_text"] },
};

/** The message without its markers. All else in it keeps its text. */
export function withoutMarkers(json: string, marking = MARKING): string {
  if (![...marking.keys, "cachePoint"].some((key) => json.includes(`"${key}"`))) return json;
  if (json.startsWith("[")) {
    const kept = elements(json).filter((block) => !isCachePoint(JSON.parse(block)));
    return `[${kept.map((block) => withoutMarkers(block, marking)).join()}]`;
  }
  if (!json.startsWith("{")) return json;
  const fields = members(json) as Map<string, string>;
  for (const key of marking.keys) fields.delete(key);
  for (const key of marking.holders) {
    const child = fields.get(key);
    if (child) fields.set(key, withoutMarkers(child, marking));
  }
  return joinMembers(fields);
}

/** A text that is the same for two messages that differ only in markers, spacing or key order. */
export function canonicalForm(json: string, marking = MARKING): string {
  return JSON.stringify(JSON.parse(withoutMarkers(json, marking)), (key, value: unknown) => {
    if (Object.hasOwn(marking.wrappers, key))
      value = loneText(value, marking.wrappers[key]) ?? value;
    if (!isObject(value)) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

function loneText(blocks: unknown, types: unknown[] = []): unknown {
  const block: unknown = Array.isArray(blocks) && blocks.length === 1 && blocks[0];
  const plain = isObject(block) && types.includes(block.type) && Object.keys(block).length === 2;
  return plain ? block.text : undefined;
}

function isCachePoint(block: unknown): boolean {
  return isObject(block) && Object.keys(block).join() === "cachePoint";
}
