// What outlives a stream: the runs, their leases, and the outcomes that have no receipt.

import { maxTimerMs, milliseconds, now } from "./api.js";
import type { Delivery, Interrupt, Outcome, Receipt, Renewal, Term } from "./api.js";

/**
 * Runs one key: returning acks it, and throwing nacks it. It must stop soon after the
 * signal aborts, and must not block the event loop, which renews its lease.
 */
export type Handler = (delivery: Delivery, signal: AbortSignal) => Promise<void>;

const leaseLost = new Error("the lease on the key is lost");
const runTimeout = new Error("the run reached the queue's runTimeout");
const superseded = new Error("a newer event superseded the run");
const cancelled = new Error("someone cancelled the run");
const maxErrorBytes = 2048;

/** One delivery, from its arrival until it has an outcome. */
class Run extends AbortController {
  /** The lease is known to be gone. */
  refused = false;
  /** An operator has cancelled the run, which decides its outcome even if it was aborted before. */
  cancelled = false;
  deadline = 0;
  timer: NodeJS.Timeout | undefined;
  private last = false;

  constructor(readonly delivery: Delivery) {
    super();
  }

  /** Sets the run to abort a little before its lease ends, so that it has stopped by then. */
  extend(term: Term | null, stamp: number): void {
    if (this.last) return;
    this.last = term?.last ?? false;
    const end = stamp + milliseconds(term?.ttl);
    // A runTimeout can be shorter than the least margin, and must still let a run start.
    const margin = Math.max(this.last ? 0 : 50, Math.min((end - now()) / 10, 2000));
    this.deadline = end - margin;
    clearTimeout(this.timer);
    const left = Math.max(0, Math.min(this.deadline - now(), maxTimerMs));
    this.timer = setTimeout(() => this.abort(this.last ? runTimeout : leaseLost), left);
  }

  refuse(): void {
    this.refused = true;
    this.abort(leaseLost);
  }
}

export class Leases {
  readonly unconfirmed = new Map<number, Outcome>();
  /** Called when a run has ended. The current stream sets it. */
  onOutcome: ((outcome: Outcome) => void) | undefined;
  stopping = false;

  private readonly held = new Map<number, Run>();
  /** The latest run of each key that has one. */
  private readonly latest = new Map<string, { run: Run; ended: Promise<void> }>();

  constructor(private readonly handler: Handler) {}

  get size(): number {
    return this.held.size;
  }

  /** The worker is stopping, and has nothing left to run or to say. */
  get done(): boolean {
    return this.stopping && this.held.size === 0 && this.unconfirmed.size === 0;
  }

  admit(delivery: Delivery, stamp: number): void {
    const { key, token } = delivery;
    const run = new Run(delivery);
    run.extend(delivery.term, stamp);
    this.held.set(token, run);

    // A key has one valid lease, so an older run has lost its own. It must end first.
    const older = this.latest.get(key);
    older?.run.refuse();
    const ended = (older?.ended ?? Promise.resolve()).then(async () => {
      const outcome = { key, token, ...(await this.perform(run)) };
      clearTimeout(run.timer);
      this.held.delete(token);
      if (this.latest.get(key)?.run === run) this.latest.delete(key);
      this.unconfirmed.set(token, outcome);
      this.onOutcome?.(outcome);
    });
    this.latest.set(key, { run, ended });
  }

  private async perform(run: Run): Promise<Pick<Outcome, "ack" | "nack" | "release">> {
    const { signal } = run;
    if (run.cancelled) return nack(cancelled);
    if (this.stopping || signal.aborted || run.deadline <= now()) return { release: {} };
    try {
      await this.handler(run.delivery, signal);
      return { ack: {} };
    } catch (error) {
      if (run.cancelled) return nack(cancelled);
      // An outage, a shutdown or a newer event is not the key's fault.
      if (signal.aborted && signal.reason !== runTimeout) return { release: {} };
      return nack(signal.aborted ? runTimeout : error);
    }
  }

  /** Includes aborted runs: until its handler returns, a key must not go to another worker. */
  renewals(): Renewal[] {
    return [...this.held.values()]
      .filter((run) => !run.refused)
      .map(({ delivery: { key, token } }) => ({ key, token }));
  }

  renewed(receipt: Receipt, stamp: number): void {
    const run = this.held.get(receipt.token);
    if (receipt.accepted) run?.extend(receipt.term, stamp);
    else run?.refuse();
  }

  interrupt({ token, reason }: Interrupt): void {
    const run = this.held.get(token);
    if (!run) return;
    run.cancelled ||= reason === "INTERRUPTION_CANCELLED";
    run.abort(run.cancelled ? cancelled : superseded);
  }

  /** Starts no more runs, aborts those that outlast the grace, and waits for them all. */
  async stop(graceMs: number): Promise<void> {
    this.stopping = true;
    const abortAll = () => this.held.forEach((run) => run.abort(new Error("the worker is stopping")));
    const grace = setTimeout(abortAll, Math.min(graceMs, maxTimerMs));
    await Promise.all([...this.latest.values()].map(({ ended }) => ended));
    clearTimeout(grace);
  }
}

function nack(error: unknown): Pick<Outcome, "nack"> {
  return { nack: { error: Buffer.from(describe(error)).subarray(0, maxErrorBytes) } };
}

/** Returns the text of an error, with that of its cause, where fetch puts the reason. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause instanceof Error ? `${error.message}: ${error.cause.message}` : error.message;
}
