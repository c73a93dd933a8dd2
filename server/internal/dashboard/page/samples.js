// What the page has seen of each queue since it was opened.

import {milliseconds} from './text.js';

/** @import {Queue, Totals} from './api.js' */

/**
 * @typedef {'ready'|'waiting'|'parked'|'events'|'succeeded'|'failed'|'wait'} Measure
 * @typedef {{time: number, totals?: Totals} & Partial<Record<Measure, number>>} Sample
 *   A measure that is missing is a gap in its line.
 */

export const longestSpan = 10 * 60_000;
/** Over less time than this, a rate is mostly noise. */
const leastStep = 900;

/** @type {Map<string, Sample[]>} */
let byQueue = new Map();

/** @param {string} queue */
export const samplesOf = (queue) => byQueue.get(queue) ?? [];

/** @param {Queue[]} queues @param {number} time */
export function record(queues, time) {
  byQueue = new Map(queues.map((queue) => {
    const samples = samplesOf(queue.name).filter((s) => time - s.time <= longestSpan);
    const last = samples.at(-1);
    // A poll right after an action brings the counts up to date, and keeps the rates.
    if (last?.totals && time - last.time < leastStep) Object.assign(last, levels(queue));
    else samples.push({time, totals: queue.totals, ...levels(queue), ...rates(last, queue.totals, time)});
    return [queue.name, samples];
  }));
}

/** Breaks every line, while the broker is away. @param {number} time */
export function recordGap(time) {
  for (const samples of byQueue.values()) if (samples.at(-1)?.totals) samples.push({time});
}

/** @param {Queue} queue */
function levels({keys, oldestReadyAge}) {
  const [ready, waiting, parked] = [keys?.ready, keys?.waiting, keys?.parked].map((n) => Number(n ?? 0));
  return {ready, waiting, parked, wait: milliseconds(oldestReadyAge)};
}

/** @param {Sample|undefined} last @param {Totals|undefined} totals @param {number} time */
function rates(last, totals, time) {
  const before = last?.totals;
  if (!before || !totals) return {};
  const steps = /** @type {const} */ (['events', 'acks', 'nacks', 'expiries']).map((name) => Number(totals[name]) - Number(before[name]));
  // Totals start again when the store loses its data.
  if (steps.some((step) => step < 0)) return {};
  const [events, acks, nacks, expiries] = steps.map((step) => (step * 1000) / (time - last.time));
  return {events, succeeded: acks, failed: nacks + expiries};
}
