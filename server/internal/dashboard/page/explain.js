// The view of one key: why it is where it is, in the words of `reconq explain`, and its latest runs.

import {cancel, drop, resume, retry} from './actions.js';
import {asFailure, call} from './api.js';
import {h} from './dom.js';
import {groupButton, heldBackBy} from './groups.js';
import {button, keyBadge} from './parts.js';
import {lastAddress} from './places.js';
import {abridged, age, count, describeCause, groupName, limitNames, moment, qualified, relative, whole, word} from './text.js';
import {timeline} from './timeline.js';

/** @import {Act} from './actions.js' */
/** @import {Explained, Group, Key} from './api.js' */
/** @import {Child} from './dom.js' */
/** @import {Load} from './main.js' */

const longestTitle = 80;

/** @type {Load} */
export async function loadKey({queue, key}) {
  const [e, history] = await Promise.all([call('GetKey', {queue, key}), call('GetKeyHistory', {queue, key}).catch(asFailure)]);
  const present = word(e.key.state) !== 'absent', {lease} = e.key, ran = 'runs' in history && history.runs.length > 0;
  const activity = 'runs' in history ? history.activity : undefined;
  return {draw: ({act}) => [
    h('div', {class: 'heading'},
      h('h1', {class: 'key'}, abridged(key, longestTitle)), keyBadge(e.key),
      h('div', {class: 'buttons'},
        word(e.queueStatus.state) === 'paused' && button('Resume the queue', () => resume(act, queue)),
        lease && button('Cancel run', () => cancel(act, queue, key, lease)),
        present && [button('Retry', () => retry(act, queue, key), 'primary'), button('Drop', () => drop(act, queue, key))])),
    h('section', {class: 'panel explanation'},
      h('p', {id: 'answer'}, `This key ${answer(queue, e)}.`),
      activity?.looping && h('p', {id: 'loop', class: 'concern severe'},
        h('b', {}, activity.pattern === 'RUN_PATTERN_LIKELY_OWN_WRITES' ? 'It probably loops. ' : 'It loops. '), abridged(activity.message, 400)),
      h('dl', {},
        present && facts(e.key, e.readTime),
        e.group && groupFacts(act, queue, e.group, e.readTime),
        fact('Queue', [h('a', {href: lastAddress({queue})}, queue), ` is ${word(e.queueStatus.state)}, with ${count(e.queueWorkers, 'worker')}`]),
        fact('Queue reason', e.queueStatus.message),
        fact('Mapping', e.mappingDelay),
        fact('Whole key', abridged(key, longestTitle) !== abridged(key, Infinity) && h('pre', {class: 'key'}, key)),
        !present && !ran && fact('Hint', `${key.includes('/') ? '' : 'The key of a namespaced object is NAMESPACE/NAME. '}The queue's watches show whether events are dropped.`))),
    timeline(history),
  ]};
}

/** @param {Act} act @param {string} queue @param {Group} group @param {string} now */
function groupFacts(act, queue, group, now) {
  const limits = heldBackBy(group, now);
  return [
    fact('Group', [`${groupName(group.name)} has ${count(group.keys, 'key')}, ${whole(group.ready)} ready and ${whole(group.leased)} leased`,
      limits && `; held back by ${limits}`, ' ', groupButton(act, queue, group)]),
    fact('Group reason', group.reason),
  ];
}

/** @param {string} name @param {Child} value */
const fact = (name, value) => value ? [h('dt', {}, name), h('dd', {}, value)] : undefined;

/** @param {Key} key @param {string} now */
const facts = (key, now) => [
  fact('Last error', key.lastError && h('pre', {class: 'error'}, key.lastError)),
  fact('Attempts', `${key.failures} failed; attempt ${key.failures + 1} is ${key.lease ? 'running' : 'next'}`),
  fact('Next run', nextRun(key, now)),
  fact('Cause', key.cause && describeCause(key.cause)),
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
      if (e.mappingDelay) return `is not in ${queue}, but a change that names it may be waiting to be mapped`;
      return `is not in ${queue}: its last run succeeded, it was dropped or forgotten, or no event has named it`;
    case 'leased':
      return `is running on ${key.lease?.holder}, which took it ${relative(key.lease?.startTime, now)}${askedToStop(key)}`;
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
const askedToStop = (key) => ({
  cancelled: ', and has been asked to stop because someone cancelled it',
  superseded: ', and has been asked to stop because a newer event superseded it',
})[word(key.lease?.interruption ?? '')] ?? '';

/** @param {Key} key */
const waitingFor = (key) => ({
  delay: 'was enqueued with a delay',
  throttle: 'is waiting for its throttle window to end',
  debounce: 'is waiting for its events to pause',
  backoff: key.failures ? `is backing off after ${count(key.failures, 'failure')}` : 'is backing off',
  hold: 'is held because its last run failed and named a time to retry',
  requeue: 'asked to run again when it last succeeded',
  interval: "is waiting for the queue's minInterval to pass",
})[word(key.waitReason)] ?? 'is waiting';

/** Says what about the queue or the group keeps the key from running, if anything does. @param {Explained} e */
function obstacle({queueStatus, queueWorkers, limitedBy, group}) {
  const state = word(queueStatus.state);
  if (state !== 'active') return qualified(`the queue is ${state}`, state === 'pending' ? queueStatus.reason : '');
  if (queueWorkers === 0) return 'the queue has no workers';
  const itsGroup = `its group ${groupName(group?.name ?? '')}`;
  if (group?.state === 'GROUP_STATE_HELD') return `${itsGroup} is held`;
  if (group?.state === 'GROUP_STATE_BROKEN') return `the breaker of ${itsGroup} is open`;
  const ofGroup = limitedBy.filter((limit) => limit.startsWith('LIMIT_GROUP_')), ofQueue = limitedBy.filter((limit) => !ofGroup.includes(limit));
  return [ofQueue.length && `the queue is at its ${limitNames(ofQueue)}`, ofGroup.length && `${itsGroup} is at ${limitNames(ofGroup)}`].filter(Boolean).join(', and ');
}

/** @param {Key} key @param {string} now */
function nextRun(key, now) {
  if (key.lease) return key.eventCount > 0 ? 'after this one' : 'depends on how this one ends';
  return word(key.state) === 'parked' ? 'when it is woken' : `due ${moment(key.dueTime, now)}`;
}
