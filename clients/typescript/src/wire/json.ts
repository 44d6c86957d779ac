/**
 * Cuts JSON text into its values without parsing them. That is faster than JSON.parse, and it keeps
 * what parsing would change, such as a 64-bit number. Only the punctuation between values is checked.
 */

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = /[ \t\r\n]*/y;
const SCALAR = /[^,\]} \t\r\n]+/y;

/** An object's members in order. The one named `listKey` comes as its elements, if it is an array. */
export function members(text: string, listKey?: string): Map<string, string | string[]> {
  const cursor = new Cursor(text);
  const found = new Map<string, string | string[]>();
  cursor.each("{", "}", () => {
    const key = String(JSON.parse(cursor.value()));
    cursor.expect(":");
    found.set(key, key === listKey && cursor.peek() === "[" ? cursor.elements() : cursor.value());
  });
  cursor.expect("");
  return found;
}

export function elements(text: string): string[] {
  return new Cursor(text).elements();
}

export function joinMembers(fields: Iterable<readonly [string, string]>): string {
  return `{${Array.from(fields, ([key, json]) => `${JSON.stringify(key)}:${json}`).join()}}`;
}

class Cursor {
  #at = 0;

  constructor(private readonly text: string) {}

  /** The next character that is not a space, or "" at the end. */
  peek(): string {
    if (this.text.charCodeAt(this.#at) <= 0x20) this.#skip(SPACE);
    return this.text.charAt(this.#at);
  }

  expect(character: string): void {
    if (this.peek() !== character) throw this.#malformed();
    this.#at += 1;
  }

  each(open: string, close: string, read: () => void): void {
    this.expect(open);
    for (let first = true; this.peek() !== close; first = false) {
      if (!first) this.expect(",");
      read();
    }
    this.expect(close);
  }

  elements(): string[] {
    const found: string[] = [];
    this.each("[", "]", () => found.push(this.value()));
    return found;
  }

  value(): string {
    const first = this.peek();
    const start = this.#at;
    if (first === '"') this.#at = this.#stringEnd(start);
    else if (first === "{" || first === "[") this.#at = this.#containerEnd(start);
    else this.#skip(SCALAR);
    return this.text.slice(start, this.#at);
  }

  #stringEnd(start: number): number {
    const { text } = this;
    for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
      let backslashes = 0;
      while (text.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes += 1;
      if (backslashes % 2 === 0) return at + 1;
    }
    throw this.#malformed();
  }

  #containerEnd(start: number): number {
    const { text } = this;
    for (let at = start, depth = 0; at < text.length;) {
      const code = text.charCodeAt(at);
      at = code === QUOTE ? this.#stringEnd(at) : at + 1;
      if (code === 0x7b /* { */ || code === 0x5b /* [ */) depth += 1;
      else if ((code === 0x7d /* } */ || code === 0x5d) /* ] */ && --depth === 0) return at;
    }
    throw this.#malformed();
  }

  #skip(pattern: RegExp): void {
    pattern.lastIndex = this.#at;
    if (!pattern.test(this.text)) throw this.#malformed();
    this.#at = pattern.lastIndex;
  }

  #malformed(): SyntaxError {
    return new SyntaxError(`the request is not a JSON object (near character ${this.#at})`);
  }
}
