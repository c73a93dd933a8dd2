// The reconq.v1 API: the client, loaded from the proto files, and their generated types.

import { fileURLToPath } from "node:url";
import { loadPackageDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import type { Duration__Output } from "./generated/google/protobuf/Duration.js";
import type { ProtoGrpcType } from "./generated/worker.js";

export type { Delivery__Output as Delivery } from "./generated/reconq/v1/Delivery.js";
export type { Interrupt__Output as Interrupt } from "./generated/reconq/v1/Interrupt.js";
export type { Outcome } from "./generated/reconq/v1/Outcome.js";
export type { Receipt__Output as Receipt } from "./generated/reconq/v1/Receipt.js";
export type { Renewal } from "./generated/reconq/v1/Renewal.js";
export type { Term__Output as Term } from "./generated/reconq/v1/Term.js";
export type { WorkRequest } from "./generated/reconq/v1/WorkRequest.js";
export type { WorkResponse__Output as WorkResponse } from "./generated/reconq/v1/WorkResponse.js";

// The options must match those of the "generate" script. Tokens are below 2^53, so a
// number holds them exactly.
const definition = loadSync("reconq/v1/worker.proto", {
  includeDirs: [fileURLToPath(new URL("../../../../proto", import.meta.url))],
  longs: Number,
  enums: String,
  defaults: true,
});

export const { WorkerService } = (loadPackageDefinition(definition) as unknown as ProtoGrpcType).reconq.v1;

/** A longer timer would fire at once. */
export const maxTimerMs = 2 ** 31 - 1;

/** The worker's monotonic clock in milliseconds, which is also the stamp of a request. */
export function now(): number {
  return Math.floor(performance.now());
}

export function milliseconds(duration: Duration__Output | null | undefined): number {
  return duration ? duration.seconds * 1e3 + duration.nanos / 1e6 : 0;
}
