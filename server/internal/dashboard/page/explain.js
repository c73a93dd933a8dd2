// The view of one key: why it is where it is, in the words of `reconq explain`.

import {drop, resume, retry} from './actions.js';
import {call} from './api.js';
import {h} from './dom.js';
import {button, keyBadge} from './parts.js';
import {href} from './route.js';
import {age, count, limitNames, moment, qualified, relative, word} from './text.js';

/** @import {Cause, Explained, Key} from './api.js' */
/** @import {Child} from './dom.js' */
/** @import {Load} from './main.js' */

/** @type {Load} */
export async function loadKey({queue, key}) {
  const e = await call('GetKey', {queue, key});
  const held = word(e.key.state) !== 'absent';
  return ({act}) => [
    h('div', {class: 'heading'},
      h('h1', {class: 'key'}, key), keyBadge(e.key),
      h('div', {class: 'buttons'},
        word(e.queueStatus.state) === 'paused' && button('Resume the queue', () => resume(act, queue)),
        held && [button('Retry', () => retry(act, queue, key), 'primary'), button('Drop', () => drop(act, queue, key))])),
    h('section', {class: 'panel explanation'},
      h('p', {id: 'answer'}, `This key ${answer(queue, e)}.`),
      h('dl', {},
        held && facts(e.key, e.readTime),
        fact('Queue', [h('a', {href: href({queue})}, queue), ` is ${word(e.queueStatus.state)}, with ${count(e.queueWorkers, 'worker')}`]),
        fact('Queue reason', e.queueStatus.message),
        !held && fact('Hint', `${key.includes('/') ? '' : 'The key of a namespaced object is NAMESPACE/NAME. '}The queue's watches show whether events are dropped.`))),
  ];
}

/** @param {string} name @param {Child} value */
const fact = (name, value) => value ? [h('dt', {}, name), h('dd', {}, value)] : undefined;

/** @param {Key} key @param {string} now */
const facts = (key, now) => [
  fact('Last error', key.lastError && h('pre', {class: 'error'}, key.lastError)),
  fact('Attempts', `${key.failures} failed; attempt ${key.failures + 1} is ${key.lease ? 'running' : 'next'}`),
  fact('Next run', nextRun(key, now)),
  fact('Cause', key.cause && cause(key.cause)),
  fact('Events', key.eventCount > 0 && `${key.eventCount} for the next run`),
  fact('Priority', String(key.priority)),
  fact('Timer', moment(key.timerTime, now)),
  fact('Forgotten', moment(key.forgetTime, now)),
  fact('Lease', key.lease && `token ${key.lease.token}, ends ${relative(key.lease.expireTime, now)} unless renewed`),
];

/** @param {string} queue @param {Explained} e */
function answer(queue, e) {
  const {key, readTime: now} = e, blocked = obstacle(e);
  switch (word(key.state)) {
    case 'absent':
      return `is not in ${queue}: its last run succeeded, it was dropped or forgotten, or no event has named it`;
    case 'leased':
      return `is running on ${key.lease?.holder}, which took it ${relative(key.lease?.startTime, now)}`;
    case 'parked':
      return `is parked after ${count(key.failures, 'failure')}, and will not run until an event or a retry wakes it`;
    case 'ready':
      return `has been ready for ${age(Date.parse(now) - Date.parse(key.dueTime ?? now))}, ` +
        (blocked ? `but is not running because ${blocked}` : 'and runs when its turn comes and a worker is free');
    default:
      return `${waitingFor(key)}, and is due ${relative(key.dueTime, now)}${blocked && `, but will not run while ${blocked}`}`;
  }
}

/** @param {Key} key */
const waitingFor = (key) => ({
  delay: 'was enqueued with a delay',
  throttle: 'is waiting for its throttle window to end',
  debounce: 'is waiting for its events to pause',
  backoff: `is backing off after ${count(key.failures, 'failure')}`,
  hold: 'is held because its last run failed and named a time to retry',
  requeue: 'asked to run again when it last succeeded',
  interval: "is waiting for the queue's minInterval to pass",
})[word(key.waitReason)] ?? 'is waiting';

/** Says what about the queue keeps the key from running, if anything does. @param {Explained} e */
function obstacle({queueStatus, queueWorkers, limitedBy}) {
  const state = word(queueStatus.state);
  if (state !== 'active') return qualified(`the queue is ${state}`, state === 'pending' ? queueStatus.reason : '');
  if (queueWorkers === 0) return 'the queue has no workers';
  return limitedBy.length ? `the queue is at its ${limitNames(limitedBy)}` : '';
}

/** @param {Key} key @param {string} now */
function nextRun(key, now) {
  if (key.lease) return key.eventCount > 0 ? 'after this one' : 'depends on how this one ends';
  return word(key.state) === 'parked' ? 'when it is woken' : `due ${moment(key.dueTime, now)}`;
}

/** @param {Cause} c */
const cause = (c) => c.event + (c.object && ` of ${c.object}`) + (c.resourceVersion && ` at version ${c.resourceVersion}`) +
  (c.watch && `, seen by the watch “${c.watch}”`);
