// Reads a queue's keys. Each state is asked for apart, so that a backlog of ready keys hides no failing one.

import {call, Failure} from './api.js';
import {word} from './text.js';

/** @import {Key, Queue} from './api.js' */
/** @import {Effort} from './readings.js' */
/**
 * @typedef {'leased'|'ready'|'waiting'|'parked'} State
 * @typedef {{failing?: boolean, search?: string}} Filter
 * @typedef {{keys: Key[], complete: boolean, readTime: string}} Listed
 * @typedef {{keys: number, complete: boolean}} Census
 */

/** In the order of the CLI's listings, on which the groups of failures can depend. @type {State[]} */
export const states = ['leased', 'ready', 'waiting', 'parked'];

/** The broker's limits for one call: the keys that it returns, and those that it reads to fill a filtered page. */
export const largestPage = 500, keysReadForAPage = 10_000;
/** What a call, a key that the store reads, and a key that comes back add to an effort's cost. */
const costs = {call: 100, read: 0.5, returned: 2};

/**
 * @param {string} queue @param {State} state @param {Filter} filter
 * @param {number} wanted How many keys are enough. @param {number} pages The most calls to make.
 */
async function listState(queue, state, filter, wanted, pages) {
  const request = {queue, state: `KEY_STATE_${state.toUpperCase()}`, ...filter, pageSize: Math.min(wanted, largestPage)};
  /** @type {Key[]} */
  const keys = [];
  for (let calls = 1, pageToken = ''; ; calls++) {
    const page = await call('ListKeys', {...request, pageToken});
    keys.push(...page.keys);
    pageToken = page.nextPageToken;
    if (!pageToken || calls >= pages || keys.length >= wanted) return {keys, calls, complete: !pageToken, readTime: page.readTime};
  }
}

/** A key that moves can be listed twice. @param {{keys: Key[]}[]} parts */
const distinct = (parts) => [...new Map(parts.flatMap((part) => part.keys).map((key) => [key.key, key])).values()];

/**
 * Lists up to about `wanted` keys of each state, or more if the effort's reach says so.
 * @param {Queue} queue @param {State[]} chosen @param {Filter} filter @param {number} wanted @param {Effort} effort
 * @returns {Promise<Listed>}
 */
export async function listKeys(queue, chosen, filter, wanted, effort) {
  const pages = (Math.ceil(wanted / largestPage) + 2) * effort.reach;
  const empty = !queue.reindexing && states.every((state) => Number(queue.keys?.[state]) === 0);
  const parts = await Promise.all((empty ? [] : chosen).map(async (state) => {
    const part = await listState(queue.name, state, filter, wanted * effort.reach, pages);
    const read = filter.failing || filter.search ? Math.min(Number(queue.keys?.[state] ?? 0), part.calls * keysReadForAPage) : part.keys.length;
    effort.cost += part.calls * costs.call + read * costs.read + part.keys.length * costs.returned;
    return part;
  }));
  return {keys: distinct(parts), complete: parts.every((part) => part.complete), readTime: parts[0]?.readTime ?? ''};
}

/** Lists all keys that pass a filter, however many there are. @param {string} queue @param {State[]} chosen @param {Filter} filter */
export const listAll = async (queue, chosen, filter) =>
  distinct(await Promise.all(chosen.map((state) => listState(queue, state, filter, Infinity, Infinity))));

/** @param {Queue} queue @param {Effort} effort @returns {Promise<Census>} */
export async function countFailing(queue, effort) {
  // Every parked key is failing, and no other can be if no run has ever failed.
  const failedOnce = Number(queue.totals?.nacks) + Number(queue.totals?.expiries) > 0;
  const {keys, complete} = await listKeys(queue, failedOnce ? ['leased', 'ready', 'waiting'] : [], {failing: true}, largestPage, effort);
  return {keys: keys.length + Number(queue.keys?.parked ?? 0), complete};
}

/**
 * Searches every state. A key of exactly that name is found even beyond the effort's reach, or if only its history is left.
 * @param {Queue} queue @param {string} search @param {number} wanted @param {Effort} effort @returns {Promise<Listed>}
 */
export async function searchKeys(queue, search, wanted, effort) {
  const [listed, exact] = await Promise.all([listKeys(queue, states, {search}, wanted, effort), lookUp(queue.name, search)]);
  effort.cost += costs.call;
  return exact ? {keys: distinct([listed, {keys: [exact.key]}]), complete: listed.complete, readTime: exact.readTime} : listed;
}

/** @param {string} queue @param {string} key */
async function lookUp(queue, key) {
  try {
    const found = await call('GetKey', {queue, key});
    return word(found.key.state) !== 'absent' || (await call('GetKeyHistory', {queue, key})).runs.length > 0 ? found : undefined;
  } catch (error) {
    if (error instanceof Failure && error.status === 400) return undefined; // No key can have that name.
    throw error;
  }
}

const collator = new Intl.Collator('en', {numeric: true});

/**
 * Orders keys by name, so that one keeps its row as it changes state. Those that a search names best come first.
 * @param {string} search @returns {(a: Key, b: Key) => number}
 */
export function byRelevance(search) {
  /** @param {Key} key */
  const rank = ({key}) => [key === search, key.endsWith(`/${search}`), key.toLowerCase().includes(search.toLowerCase()), true].indexOf(true);
  return (a, b) => (search && rank(a) - rank(b)) || collator.compare(a.key, b.key);
}
