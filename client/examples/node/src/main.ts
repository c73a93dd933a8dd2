// A worker that posts each key to a webhook. A 2xx answer acks the key, and anything
// else retries it with the queue's backoff.

import { hostname } from "node:os";
import { parseArgs } from "node:util";
import { describe } from "./leases.js";
import { work } from "./work.js";
import type { Handler } from "./work.js";

const usage =
  "usage: main.js --queue NAME --url URL [--server HOST:PORT] [--name NAME] [--concurrency N] [--grace SECONDS]";

function log(message: string, fields: Record<string, unknown>): void {
  console.error(JSON.stringify({ message, ...fields }));
}

function webhook(url: URL): Handler {
  return async ({ key, token, attempt }, signal) => {
    log("run started", { key, token });
    try {
      const response = await fetch(url, {
        method: "POST",
        headers: { "content-type": "application/json" },
        // The receiver can refuse a token below one that it has seen for the key.
        body: JSON.stringify({ key, token, attempt }),
        redirect: "manual",
        signal,
      });
      await response.body?.cancel();
      if (!response.ok) throw new Error(`the webhook answered ${response.status}`);
    } finally {
      log("run ended", { key, token, aborted: signal.aborted ? describe(signal.reason) : undefined });
    }
  };
}

function wholeNumber(flag: string, text: string, min: number, max: number): number {
  const n = /^\d+$/.test(text) ? Number(text) : NaN;
  if (n >= min && n <= max) return n;
  throw new Error(`--${flag} must be a whole number from ${min} to ${max}`);
}

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      queue: { type: "string" },
      url: { type: "string" },
      server: { type: "string", default: "127.0.0.1:7420" },
      name: { type: "string", default: hostname() },
      concurrency: { type: "string", default: "4" },
      grace: { type: "string", default: "20" },
    },
  });
  const { queue, server, name } = values;
  if (!queue || !values.url) throw new Error(usage);
  const url = URL.canParse(values.url) ? new URL(values.url) : undefined;
  // fetch refuses credentials in a URL, with an error that would quote them.
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Error("--url must be an http or https URL without a user or password");
  }
  const concurrency = wholeNumber("concurrency", values.concurrency, 1, 10_000);
  const graceMs = 1000 * wholeNumber("grace", values.grace, 0, 86_400);

  const stop = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.once(signal, () => {
      stop.abort();
      log("stopping", { signal });
    });
  }
  await work({ server, queue, name, concurrency, graceMs, log, signal: stop.signal }, webhook(url));
}

try {
  await main();
} catch (error) {
  log("failed", { error: describe(error) });
  process.exitCode = 1;
}
