// Calls to the broker, and the token that they carry. The types are the messages of
// operator.proto as protojson writes them, with 64-bit numbers as strings.

/**
 * @typedef {{state: string, reason: string, message: string}} Status
 * @typedef {Record<'waiting'|'ready'|'leased'|'parked', string>} Counts
 * @typedef {Record<'events'|'acks'|'nacks'|'expiries', string>} Totals
 * @typedef {{name: string, apiVersion: string, kind: string, optional: boolean, state: string, reason: string,
 *   objects: string, events: string, dropped: string, errors: string, lastError: string}} Watch
 * @typedef {Record<'apiVersion'|'kind'|'namespace'|'labelSelector'|'fieldSelector'|'form', string>} Scope
 * @typedef {{scope: Scope, state: string, reason: string, message: string, declarers: number, mapper: string, lag?: string,
 *   objects: string, setAside: number, lastError: string, resyncing: boolean, triggers: string}} DeclaredWatch
 * @typedef {{scope: Scope, state: string, reason: string, message: string, objects: string, reads: string, unanswered: string}} HeldScope
 * @typedef {{name: string, status: Status, keys?: Counts, oldestReadyAge?: string, totals?: Totals, workers: number,
 *   watches: Watch[], spec?: object, resyncing: boolean, limitedBy: string[], application: string, waitingApplications: string[],
 *   missingKinds: string[], warnings: string[], declaredWatches: DeclaredWatch[], heldScopes: HeldScope[], needsWorker: string, specWaiting: string,
 *   groups?: Record<'held'|'broken'|'limited'|'error', string>, loss?: {message: string}, reindexing: boolean, loopingKeys: string}} Queue
 * @typedef {{name: string, broker: string, address: string, concurrency: number, credits: number,
 *   deliveries: string, connectTime: string}} Worker
 * @typedef {{watch: string, event: string, object: string, resourceVersion: string, writer: string, overwrittenWriter: string,
 *   changedPaths: string[]}} Cause
 * @typedef {{holder: string, token: string, startTime: string, expireTime: string, interruption: string}} Lease
 * @typedef {{key: string, state: string, waitReason: string, priority: number, failures: number, lastError: string,
 *   cause?: Cause, eventCount: number, dueTime?: string, timerTime?: string, forgetTime?: string, lease?: Lease}} Key
 * @typedef {{name: string, state: string, keys: string, ready: string, leased: string, limitedBy: string[], holdTime?: string,
 *   probeTime?: string, reason: string}} Group
 * @typedef {{key: Key, queueStatus: Status, queueWorkers: number, readTime: string, limitedBy: string[], mappingDelay: string,
 *   group?: Group}} Explained
 * @typedef {{token: string, startTime: string, reason: string, wait?: string, worker: string, attempt: number, eventCount: number,
 *   cause?: Cause, ownWrite: boolean, result: string, duration?: string, error: string, againAfter?: string}} Run
 * @typedef {{key: string, recentRuns: string, lastRunTime: string, pattern: string, looping: boolean, message: string}} Activity
 * @typedef {{maxSize: string, skippedRuns: string, skipTime?: string, error: string}} HistoryStatus
 * @typedef {{runs: Run[], activity?: Activity, history: HistoryStatus, readTime: string}} KeyHistory
 * @typedef {{keys: Activity[], history: HistoryStatus, readTime: string}} BusyKeys
 * @typedef {{groups: Group[], truncated: boolean, readTime: string}} Groups
 * @typedef {{queues: Queue[], manifestError: string}} Listing
 * @typedef {{
 *   GetVersion: {version: string}, ListQueues: Listing, GetQueue: {queue: Queue}, ListWorkers: {workers: Worker[]},
 *   ListKeys: {keys: Key[], nextPageToken: string, readTime: string}, GetKey: Explained, PauseQueue: {}, ResumeQueue: {},
 *   RetryKeys: {previousStates: string[]}, DropKeys: {previousStates: string[]}, CancelRuns: {previousStates: string[]},
 *   GetKeyHistory: KeyHistory, ListBusyKeys: BusyKeys, ListGroups: Groups, HoldGroup: {}, ReleaseGroup: {previousState: string}}} Responses
 */

const timeout = 20_000;

/** A call that failed. Its status is 0 if there was no answer. */
export class Failure extends Error {
  /** @param {string} message @param {number} status @param {boolean} [wantsToken] */
  constructor(message, status, wantsToken = false) {
    super(message);
    this.status = status;
    this.wantsToken = wantsToken;
  }
}

/** Makes a failure a value, for a part of a view that the rest can do without. @param {unknown} error */
export const asFailure = (error) => (error instanceof Failure ? error : new Failure(String(error), 0));

let token = '';
try {
  token = sessionStorage.getItem('token') ?? '';
} catch {
  // Where a browser forbids storage, the token lasts until the page is loaded again.
}

export const hasToken = () => token !== '';

/** @param {string} value Empty to forget the token. */
export function setToken(value) {
  token = value;
  try {
    if (value) sessionStorage.setItem('token', value);
    else sessionStorage.removeItem('token');
  } catch {
    // As above.
  }
}

/**
 * @template {keyof Responses} M
 * @param {M} method
 * @param {object} [request]
 * @returns {Promise<Responses[M]>}
 */
export async function call(method, request = {}) {
  let response, text;
  try {
    response = await fetch(`_page/call/${method}`, {
      method: 'POST',
      headers: {'Content-Type': 'application/json', ...(token && {Authorization: `Bearer ${token}`})},
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeout),
    });
    text = await response.text();
  } catch {
    throw new Failure('the broker does not answer', 0);
  }
  const type = response.headers.get('Content-Type') ?? '';
  if (response.ok && type.startsWith('application/json')) return JSON.parse(text);
  const message = type.startsWith('text/plain') ? text.trim() : `a proxy answered in place of the broker, with status ${response.status}`;
  throw new Failure(message, response.status, response.headers.get('WWW-Authenticate') === 'Bearer');
}
