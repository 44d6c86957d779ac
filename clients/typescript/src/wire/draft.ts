import { Format } from "../generated/ctxbudget/v1/budget_pb.js";
import { joinMembers, members } from "./json.js";
import { digestOf, Message } from "./message.js";
import { isObject, type Fields } from "./sdk.js";
import { isSecret, textsIn, withoutSecrets, type Secret } from "./secrets.js";

const MESSAGES_KEY: Partial<Record<Format, string>> = {
  [Format.OPENAI_RESPONSES]: "input",
  [Format.GEMINI]: "contents",
};
// The large fields that a ticket remembers.
const REMEMBERED = ["system", "instructions", "systemInstruction", "tools", "toolConfig"];
// A long string with no space in it: a file in base64, which costs far less than its size.
const ENCODED = /"[\w+/=:;,.\\-]{500}[\w+/=:;,.\\-]*"/g;

/** A request as the service sees it. */
export class Draft {
  private constructor(
    readonly format: Format,
    /** In the caller's order. The messages are a list if they came as an array. */
    readonly fields: ReadonlyMap<string, Message | Message[]>,
    /** What the service is not sent: secrets, and settings that are null or functions. */
    readonly withheld: Secret[],
  ) {}

  /**
   * Takes an SDK call's parameters or a request's JSON, and throws if it is neither. `earlier` is
   * the caller's last request, and only saves work.
   */
  static read(format: Format, request: unknown, earlier?: Draft): Draft {
    if (request instanceof Uint8Array) request = new TextDecoder().decode(request);
    const listKey = MESSAGES_KEY[format] ?? "messages";
    const fields = new Map<string, Message | Message[]>();
    const withheld: Secret[] = [];
    const addSetting = (key: string, value: unknown, json?: string) => {
      if (value == null || typeof value === "function" || isSecret(key)) {
        withheld.push({ path: [key], value });
        return;
      }
      const before = withheld.length;
      const safe = withoutSecrets(value, [key], withheld);
      if (withheld.length > before) fields.set(key, Message.ofValue(safe, earlier?.setting(key)));
      else if (json) fields.set(key, Message.ofJson(json));
      else fields.set(key, Message.ofValue(value, earlier?.setting(key)));
    };

    if (typeof request === "string") {
      for (const [key, json] of members(request, listKey)) {
        if (Array.isArray(json))
          fields.set(
            key,
            json.map((each) => Message.ofJson(each)),
          );
        else addSetting(key, JSON.parse(json), json);
      }
    } else if (isObject(request)) {
      const last = earlier?.messages;
      for (const [key, value] of Object.entries(request)) {
        if (key !== listKey || !Array.isArray(value)) addSetting(key, value);
        else
          fields.set(
            key,
            Array.from(value, (each, at) => Message.ofValue(each, last?.[at])),
          );
      }
    } else {
      throw new TypeError("the request must be the SDK call's parameters, or a JSON object");
    }
    return new Draft(format, fields, withheld);
  }

  get messagesKey(): string {
    return MESSAGES_KEY[this.format] ?? "messages";
  }

  /** Undefined where they are not an array. */
  get messages(): Message[] | undefined {
    const found = this.fields.get(this.messagesKey);
    return Array.isArray(found) ? found : undefined;
  }

  get bytes(): number {
    return sizeOf([...this.fields.values()].flat());
  }

  get textBytes(): number {
    const parts = [...this.fields.values()].flat();
    return parts.reduce((sum, { json }) => sum + Buffer.byteLength(json.replace(ENCODED, "")), 0);
  }

  /** Any changed setting counts: a ticket would keep a part that has gone from inside one. */
  get settingsDigest(): string {
    const keys = [...this.fields.keys()].sort();
    return digestOf(JSON.stringify(keys.map((key) => [key, this.setting(key)?.digest])));
  }

  /** The id of the response that this request follows, where the provider keeps the history. */
  get follows(): unknown {
    if (this.format === Format.OPENAI_RESPONSES) return this.value("previous_response_id");
    const thread = this.format === Format.ANTHROPIC_MESSAGES && this.value("thread");
    return isObject(thread) ? thread.previous_message_id : undefined;
  }

  /** The name in the body, or "". */
  get model(): string {
    const name = this.value("model");
    return typeof name === "string" ? name : "";
  }

  /** Whether part of the history is at the provider, and not in this request. */
  get chained(): boolean {
    const stored = this.format === Format.OPENAI_RESPONSES && this.value("conversation");
    return Boolean(this.follows || stored);
  }

  /** The providers' keys among its settings. */
  get keys(): string[] {
    return this.withheld.flatMap(({ value }) => textsIn(value));
  }

  setting(key: string): Message | undefined {
    const found = this.fields.get(key);
    return Array.isArray(found) ? undefined : found;
  }

  value(key: string): unknown {
    return JSON.parse(this.setting(key)?.json ?? "null");
  }

  with(key: string, field: Message | Message[]): Draft {
    return new Draft(this.format, new Map(this.fields).set(key, field), this.withheld);
  }

  withMessages(messages: Message[]): Draft {
    return this.with(this.messagesKey, messages);
  }

  /** For a streamed Chat Completions request that would get no usage, one that asks for it. */
  askingForUsage(): Draft | undefined {
    if (this.format !== Format.OPENAI_CHAT || this.value("stream") !== true) return undefined;
    const options = this.value("stream_options") as Fields | null;
    if (options?.include_usage) return undefined;
    return this.with("stream_options", Message.ofValue({ ...options, include_usage: true }));
  }

  whole(): Uint8Array {
    return this.#body(0, []);
  }

  /** What a ticket for its first `count` messages does not hold. */
  after(count: number): Uint8Array {
    return this.#body(count, REMEMBERED);
  }

  #body(start: number, leftOut: string[]): Uint8Array {
    const fields = [...this.fields]
      .filter(([key]) => !leftOut.includes(key))
      .map(
        ([key, field]) => [key, jsonOf(Array.isArray(field) ? field.slice(start) : field)] as const,
      );
    return Buffer.from(joinMembers(fields));
  }
}

/** With the commas between them. */
export function sizeOf(messages: Message[]): number {
  return messages.reduce((sum, { bytes }) => sum + bytes + 1, 0);
}

export function jsonOf(field: Message | Message[]): string {
  return Array.isArray(field) ? `[${field.map(({ json }) => json).join()}]` : field.json;
}
