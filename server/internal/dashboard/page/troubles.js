// Tells what keeps a queue from its work.

import {Failure} from './api.js';
import {h} from './dom.js';
import {samplesOf} from './samples.js';
import {age, count, limitNames, milliseconds, qualified, scopeDetails, sentence, whole, word} from './text.js';

/** @import {DeclaredWatch, Queue} from './api.js' */
/** @import {Census} from './listing.js' */
/** @typedef {{text: string, severe: boolean}} Trouble One that is not severe may be meant, as a pause or a hold is. */

/** The mapping lag from which it is a concern, in milliseconds. */
const notableLag = 60_000;
/** Ready keys are a backlog once the oldest has waited for longWait, or for shortWait if they have grown over the last trendSpan. */
const longWait = 30_000, shortWait = 5000, trendSpan = 30_000;

/** @param {DeclaredWatch} w */
function declaredTroubles(w) {
  // No worker declares it any more, so nothing is missed.
  if (w.reason === 'Abandoned') return [];
  const name = `the declared watch of ${qualified(w.scope.kind, scopeDetails(w.scope))}`, lag = milliseconds(w.lag);
  return [
    word(w.state) !== 'active' && qualified(`${name} is ${word(w.state)}`, w.reason),
    w.setAside > 0 && `${name} has set aside ${count(w.setAside, 'change')} that a handler failed on`,
    lag >= notableLag && `${name} is ${age(lag)} behind`,
  ];
}

/** @param {Queue} queue */
function backlog({name, keys, oldestReadyAge, workers}) {
  const ready = Number(keys?.ready ?? 0), wait = milliseconds(oldestReadyAge);
  if (ready > 0 && workers === 0) return `there is no worker for ${count(ready, 'ready key')}`;
  const earlier = samplesOf(name).find((s) => s.ready !== undefined && Date.now() - s.time <= trendSpan)?.ready ?? ready;
  const growing = ready > earlier;
  return wait >= (growing ? shortWait : longWait) &&
    `a ${growing ? 'growing ' : ''}backlog of ${count(ready, 'ready key')}: the oldest has waited ${age(wait)}`;
}

/** @param {string|number|undefined} n @param {string} noun @param {string} one What follows one of them. @param {string} many */
const counted = (n = 0, noun, one, many) => Number(n) > 0 && `${count(n, noun)} ${Number(n) === 1 ? one : many}`;

/** @param {Queue} queue @param {Census|Failure} [failing] */
function failures({keys}, failing) {
  if (failing instanceof Failure) return `its keys could not be read: ${failing.message}`;
  const text = counted(failing?.keys, 'key', 'is failing', 'are failing');
  return text && qualified(failing?.complete ? text : `at least ${text}`, Number(keys?.parked) > 0 ? `${whole(keys?.parked)} parked` : '');
}

/** @param {Queue} queue @param {Census|Failure} [failing] @returns {Trouble[]} */
export function troublesOf(queue, failing) {
  const {status, limitedBy, watches, missingKinds, groups} = queue, state = word(status.state);
  const inactive = state !== 'active' && (status.message || `the queue is ${state}`);
  const severe = [
    state !== 'paused' && inactive,
    queue.loss?.message,
    failures(queue, failing),
    !inactive && backlog(queue),
    counted(queue.loopingKeys, 'key', 'is in a loop', 'are in a loop'),
    counted(groups?.broken, 'group', 'has an open breaker', 'have an open breaker'),
    groups?.error,
  ];
  const mild = [
    state === 'paused' && inactive,
    counted(groups?.held, 'group', 'is held', 'are held'),
    limitedBy.length > 0 && `the queue is at its ${limitNames(limitedBy)}`,
    ...watches.map((w) => state !== 'pending' && word(w.state) !== 'active' && qualified(`the watch “${w.name}” is ${word(w.state)}`, w.reason)),
    ...queue.declaredWatches.flatMap(declaredTroubles),
    queue.needsWorker && `the queue needs a worker: ${queue.needsWorker}`,
    queue.specWaiting && `a new spec is not in force yet: ${queue.specWaiting}`,
    ...queue.waitingApplications.map((name) => `the workers of application “${name}” get no keys, because “${queue.application}” had this queue first`),
    missingKinds.length > 0 && `workers watch these kinds and the manifest does not, so their changes start no run: ${missingKinds.join(', ')}`,
    ...queue.warnings.map((warning) => `the manifest has a path that does nothing: ${warning}`),
  ];
  return [severe, mild].flatMap((texts) => texts.flatMap((text) => (text ? [{text: sentence(text), severe: texts === severe}] : [])));
}

/** Is 0 without trouble, 1 with mild trouble, and 2 with severe. @param {Trouble[]} troubles */
export const urgency = (troubles) => (troubles.some((trouble) => trouble.severe) ? 2 : Math.min(1, troubles.length));

/** @param {Trouble[]} troubles */
export const concerns = (troubles) => troubles.map(({text, severe}) => h('p', {class: severe ? 'concern severe' : 'concern'}, text));

/** A queue is green only if it has no trouble. @param {Queue} queue @param {Trouble[]} troubles */
export function stateBadge(queue, troubles) {
  const state = word(queue.status.state);
  return h('span', {class: `badge ${[state, 'waiting', 'failed'][urgency(troubles)]}`}, state === 'active' && troubles.length ? 'troubled' : state);
}
