// The longest that a timer of Node.js can run.
export const FOREVER_MS = 2 ** 31 - 1;

/**
 * Waits until `work` has settled, `ms` have passed or the signal is aborted, and never throws.
 * Meanwhile it keeps the process alive, which work in the background does not do by itself.
 */
export function waitFor(
  work: Promise<unknown> | undefined,
  ms: number,
  signal?: AbortSignal,
): Promise<void> {
  return new Promise((resolve) => {
    const stop = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
      resolve();
    };
    const timer = setTimeout(stop, signal?.aborted ? 0 : Math.min(ms, FOREVER_MS));
    signal?.addEventListener("abort", stop);
    work?.then(stop, stop);
  });
}

const exitHooks = new Set<() => void>();

function runExitHooks(): void {
  const hooks = [...exitHooks];
  exitHooks.clear();
  for (const hook of hooks) hook();
}

/** Has `hook` run once when the program has nothing left to do, for as long as it is `needed`. */
export function atExit(hook: () => void, needed: boolean): void {
  if (needed) exitHooks.add(hook);
  else exitHooks.delete(hook);
  process.off("beforeExit", runExitHooks);
  if (exitHooks.size > 0) process.once("beforeExit", runExitHooks);
}
