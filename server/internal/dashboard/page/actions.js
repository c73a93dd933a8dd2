// What an operator can do. Each action resolves to what happened, in words.

import {asFailure, call} from './api.js';
import {ask} from './dialog.js';
import {h} from './dom.js';
import {largestPage, listAll} from './listing.js';
import {abridged, count, groupName, sentence, whole, word} from './text.js';

/** @import {Key, Lease} from './api.js' */
/** @import {Filter, State} from './listing.js' */
/**
 * @typedef {{text: string, kind: 'asking'|'done'|'refused'|'unknown'|'ignored'}} Notice
 * @typedef {() => Promise<string|Notice>} Action
 * @typedef {(what: string, action: Action) => void} Act Runs an action, and shows how it ended.
 */

/** Says only what is known: after a time-out or a server's error, the action may have happened. @param {string} what @param {unknown} error @returns {Notice} */
function failed(what, error) {
  const {status, message} = asFailure(error), reason = abridged(message, 300);
  return status >= 400 && status < 499 && status !== 408
    ? {text: sentence(`could not ${what}: ${reason}`), kind: 'refused'}
    : {text: `The request to ${what} got no clear answer, and may have taken effect. ${sentence(reason)}`, kind: 'unknown'};
}

/** For an action that failed while it was only reading. @param {string} what @param {unknown} error @returns {Notice} */
const notStarted = (what, error) => ({text: sentence(`nothing was ${what}: ${abridged(asFailure(error).message, 300)}`), kind: 'refused'});

/** @param {string} what @param {Action} action @returns {Promise<Notice>} */
export const outcome = (what, action) => action().then(
  (result) => (typeof result === 'string' ? {text: result, kind: 'done'} : result),
  (error) => failed(what, error));

/** @param {Act} act @param {string} queue */
export const pause = (act, queue) => act(`pause ${queue}`, async () => {
  await call('PauseQueue', {queue});
  return `Paused ${queue}. Runs in flight finish, and events are still accepted.`;
});

/** @param {Act} act @param {string} queue */
export const resume = (act, queue) => act(`resume ${queue}`, async () => {
  await call('ResumeQueue', {queue});
  return `Resumed ${queue}.`;
});

/** @param {Act} act @param {string} queue @param {string} key */
export const retry = (act, queue, key) => act(`retry ${abridged(key)}`, async () => {
  const [state] = (await call('RetryKeys', {queue, keys: [key]})).previousStates.map(word), name = abridged(key);
  if (state === 'absent') return `${name} is no longer in ${queue}.`;
  return state === 'leased' ? `${name} is running, and will run once more.` : `Retried ${name}.`;
});

/**
 * Retries the keys that fit now, also those that the page has not read. All are listed before any is retried,
 * since one that failed again meanwhile would come up later in the same listing.
 * @param {Act} act @param {string} queue @param {string} what
 * @param {{states: State[], filter: Filter, chosen?: (key: Key) => boolean}} which
 */
export const retryAll = (act, queue, what, {states, filter, chosen = () => true}) => act(`retry ${what}`, async () => {
  const listed = await listAll(queue, states, filter).catch(asFailure);
  if (listed instanceof Error) return notStarted('retried', listed);
  const keys = listed.filter(chosen).map((key) => key.key);
  let retried = 0;
  for (let sent = 0; sent < keys.length; sent += largestPage) {
    const answer = await call('RetryKeys', {queue, keys: keys.slice(sent, sent + largestPage)}).catch(asFailure);
    if (answer instanceof Error) {
      if (sent === 0) throw answer;
      const {text, kind} = failed('retry the next ones', answer);
      return {text: `Retried ${whole(retried)} of ${count(keys.length, 'key')}. ${text}`, kind};
    }
    retried += answer.previousStates.filter((state) => word(state) !== 'absent').length;
  }
  return retried ? `Retried ${count(retried, 'key')}.` : `None of ${what} is waiting or parked now.`;
});

/** @param {Act} act @param {string} queue @param {string} key */
export async function drop(act, queue, key) {
  const name = abridged(key);
  const confirmed = await ask({question: `Drop this key from ${queue}?`, no: 'Cancel', yes: 'Drop key', style: 'danger'},
    h('pre', {class: 'key'}, key), h('p', {}, 'Its failures and timers are forgotten, and it does not run until its next event.'));
  if (!confirmed) return;
  act(`drop ${name}`, async () => {
    const [state] = (await call('DropKeys', {queue, keys: [key]})).previousStates.map(word);
    if (state === 'absent') return `${name} is no longer in ${queue}.`;
    return state === 'leased' ? `${name} is running, and keeps its lease. What was to follow is dropped.` : `Dropped ${name}.`;
  });
}

/** @param {Act} act @param {string} queue @param {string} key @param {Lease} lease That of the run to cancel. */
export async function cancel(act, queue, key, lease) {
  const name = abridged(key), ended = `That run of ${name} has ended, so nothing was cancelled.`;
  const confirmed = await ask({question: `Cancel this key's run on ${lease.holder}?`, no: 'Let it run', yes: 'Cancel run', style: 'danger'},
    h('pre', {class: 'key'}, key), h('p', {}, 'The worker is asked to stop, and the run counts as failed.'));
  if (!confirmed) return;
  act(`cancel the run of ${name}`, async () => {
    // Another run may have started while the question stood.
    const now = await call('GetKey', {queue, key}).catch(asFailure);
    if (now instanceof Error) return notStarted('cancelled', now);
    if (now.key.lease?.token !== lease.token) return ended;
    const [state] = (await call('CancelRuns', {queue, keys: [key]})).previousStates.map(word);
    return state === 'leased' ? `Asked the run of ${name} to stop. It keeps its lease until its handler returns.` : ended;
  });
}

/** The lengths of a hold, and their durations. */
const holds = new Map([['until it is released', undefined], ['for 10 minutes', '600s'], ['for an hour', '3600s'], ['for a day', '86400s']]);

/** @param {Act} act @param {string} queue @param {string} [known] The group. Without it, the operator names one. */
export async function hold(act, queue, known) {
  const fields = await ask({question: `Hold ${known === undefined ? 'a group' : `the group ${groupName(known)}`} of ${queue}?`, no: 'Cancel', yes: 'Hold group', style: 'primary'},
    h('p', {}, 'Its keys do not start. Runs in flight finish, and events are still accepted.'),
    known === undefined && h('label', {}, 'Group', h('input', {name: 'group', required: true, autofocus: true, pattern: '.*\\S.*', autocomplete: 'off', spellcheck: 'false'})),
    h('label', {}, 'How long', h('select', {name: 'length'}, [...holds.keys()].map((length) => h('option', {}, length)))),
    h('label', {}, 'Reason, for other operators', h('input', {name: 'reason', maxlength: 256, autocomplete: 'off'})));
  if (!fields) return;
  const group = known ?? String(fields.get('group')).trim(), length = String(fields.get('length'));
  act(`hold the group ${groupName(group)}`, async () => {
    await call('HoldGroup', {queue, group, duration: holds.get(length), reason: fields.get('reason')});
    return `Holding the group ${groupName(group)} ${length}.`;
  });
}

/** @param {Act} act @param {string} queue @param {string} group */
export const release = (act, queue, group) => act(`release the group ${groupName(group)}`, async () => {
  const was = word((await call('ReleaseGroup', {queue, group})).previousState);
  return ['held', 'broken'].includes(was) ? `Released the group ${groupName(group)}, which was ${was}.` : `The group ${groupName(group)} was neither held nor broken.`;
});
