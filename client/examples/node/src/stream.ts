// One Work call: its credits, its heartbeat, and the watch for a broker that has gone silent.

import { credentials, status } from "@grpc/grpc-js";
import type { ClientDuplexStream, StatusObject } from "@grpc/grpc-js";
import { maxTimerMs, milliseconds, now, WorkerService } from "./api.js";
import type { WorkRequest, WorkResponse } from "./api.js";
import type { Leases } from "./leases.js";

export interface StreamOptions {
  /** The broker's host:port. A DNS name may stand for many. */
  server: string;
  queue: string;
  /** What operators see as the holder of a lease. */
  name: string;
  /** How many keys run at once. */
  concurrency: number;
  log: (message: string, fields: Record<string, unknown>) => void;
}

const firstAnswerMs = 3000;
const minPatienceMs = 1000;

const channelOptions = {
  // A connection of its own, or a new stream would get the dead link of the last one.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.service_config_disable_resolution": 1,
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ pick_first: { shuffleAddressList: true } }] }),
};

export class Stream {
  /** Resolves once the stream has ended, after its last response. */
  readonly ended: Promise<Pick<StatusObject, "code" | "details">>;
  answered = false;

  private readonly call: ClientDuplexStream<WorkRequest, WorkResponse>;
  /** Granted, and neither used nor taken back. */
  private credits = 0;
  private closed = false;
  /** Only a renewal's receipt counts as an answer: a broker can answer pings without its store. */
  private renewing = false;
  private heartbeat: NodeJS.Timeout | undefined;
  private silence: NodeJS.Timeout | undefined;

  constructor(
    private readonly options: StreamOptions,
    private readonly leases: Leases,
  ) {
    const client = new WorkerService(options.server, credentials.createInsecure(), channelOptions);
    this.call = client.Work();
    this.call.on("data", (response: WorkResponse) => this.receive(response));
    this.call.on("error", () => {}); // "status" follows, and says the same.
    this.ended = new Promise((resolve) => {
      this.call.on("status", ({ code, details }: StatusObject) => {
        this.closed = true;
        clearInterval(this.heartbeat);
        clearTimeout(this.silence);
        client.close();
        resolve({ code, details: code === status.CANCELLED ? "the broker does not answer" : details });
      });
    });

    this.send({ hello: { queue: options.queue, worker: options.name, concurrency: options.concurrency } });
    this.ping(firstAnswerMs);
    leases.onOutcome = (outcome) => this.send({ outcomes: [outcome] });
    leases.unconfirmed.forEach(leases.onOutcome);
  }

  /** Takes back the credits, and leaves once nothing is running or unconfirmed. */
  drain(): void {
    this.send({ drain: true });
    this.leaveIfDone();
  }

  cancel(): void {
    this.call.cancel();
  }

  private send(request: WorkRequest): void {
    if (this.closed) return;
    const credits = this.freeCredits();
    this.credits += credits;
    this.call.write({ ...request, stamp: now(), credits });
  }

  /** A broker gets none before it has answered: a frozen one would use them after the stream is gone. */
  private freeCredits(): number {
    if (!this.answered || this.leases.stopping) return 0;
    return Math.max(0, this.options.concurrency - this.leases.size - this.credits);
  }

  private ping(patienceMs: number): void {
    const renewals = this.leases.renewals();
    this.renewing ||= renewals.length > 0;
    this.silence ??= setTimeout(() => this.cancel(), patienceMs);
    this.send({ ping: true, renewals });
  }

  private receive(response: WorkResponse): void {
    const { leases } = this;
    for (const receipt of response.outcomeReceipts) leases.unconfirmed.delete(receipt.token);
    for (const receipt of response.renewalReceipts) leases.renewed(receipt, response.stamp);
    for (const delivery of response.deliveries) leases.admit(delivery, response.stamp);
    for (const interrupt of response.interrupts) leases.interrupt(interrupt);
    this.credits = response.drained ? 0 : this.credits - response.deliveries.length;
    this.answered = true;
    if (response.status) this.options.log("queue status", { status: response.status });
    if (this.closed) return;

    if (!this.renewing || response.renewalReceipts.length > 0) {
      clearTimeout(this.silence);
      this.silence = undefined;
      this.renewing = false;
    }
    if (response.heartbeatInterval) {
      const everyMs = Math.min(milliseconds(response.heartbeatInterval), maxTimerMs);
      clearInterval(this.heartbeat);
      this.heartbeat = setInterval(() => this.ping(Math.max(everyMs, minPatienceMs)), everyMs);
    }
    if (response.reconnect) this.leave();
    else if (this.freeCredits() > 0) this.send({});
    else this.leaveIfDone();
  }

  private leaveIfDone(): void {
    if (this.leases.done && this.credits === 0) this.leave();
  }

  private leave(): void {
    if (this.closed) return;
    this.closed = true;
    clearInterval(this.heartbeat);
    clearTimeout(this.silence);
    this.silence = setTimeout(() => this.cancel(), minPatienceMs);
    this.call.end();
  }
}
