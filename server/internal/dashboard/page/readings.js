// Reading many keys is work for the store, so a large reading stands for some polls. It then shows its age.

import {h} from './dom.js';
import {button} from './parts.js';
import {age} from './text.js';

/** @import {Page} from './main.js' */

/**
 * @typedef {{reach: number, cost: number}} Effort
 *   reach multiplies how far to read. cost adds up the milliseconds for which the result should stand.
 */
/** @template T @typedef {{name: string, value: T, time: number, until?: number}} Reading until is set if it stands. */

/** A reading that costs less is made again at each poll. */
const cheap = 4000, longestLife = 30_000;

/** @type {Map<string, Reading<any>>} */
let standing = new Map();
/** @type {Map<string, number>} */
const reaches = new Map();

/** Has the next poll read the keys again, whatever that costs. */
export function forgetReadings() {
  standing = new Map();
}

/** @template T @param {string} name @param {(effort: Effort) => Promise<T>} read @returns {Promise<Reading<T>>} */
export async function reading(name, read) {
  // If the readings are forgotten meanwhile, this one is forgotten with them.
  const kept = standing, time = Date.now();
  for (const old of kept.values()) if ((old.until ?? 0) <= time) kept.delete(old.name);
  const known = kept.get(name);
  if (known) return known;
  const effort = {reach: reaches.get(name) ?? 1, cost: 0};
  const value = await read(effort);
  if (effort.cost < cheap) return {name, value, time};
  const made = {name, value, time, until: Date.now() + Math.min(effort.cost, longestLife)};
  kept.set(name, made);
  return made;
}

/** Returns the time of the oldest reading that stands, if any does. @param {...Reading<unknown>|undefined} readings */
export function standingSince(...readings) {
  const times = readings.flatMap((r) => (r?.until ? [r.time] : []));
  return times.length ? Math.min(...times) : undefined;
}

/** Offers to read further, and says how old a reading is that stands. @param {Page} page @param {Reading<{complete: boolean}>} r */
export function readingControls(page, r) {
  /** @param {number} factor */
  const readAgain = (factor) => () => {
    reaches.set(r.name, factor * (reaches.get(r.name) ?? 1));
    forgetReadings();
    page.refresh();
  };
  return [
    !r.value.complete && button('Look further', readAgain(2)),
    r.until && [h('span', {class: 'age'}, `Read ${age(Math.max(1000, Date.now() - r.time))} ago`), button('Read again', readAgain(1))],
  ];
}
