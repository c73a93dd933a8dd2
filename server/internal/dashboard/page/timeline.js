// A key's latest runs, as `reconq history` lists them.

import {Failure} from './api.js';
import {h} from './dom.js';
import {empty, unreadable} from './parts.js';
import {abridged, age, count, describeCause, milliseconds, relative, sentence, word} from './text.js';

/** @import {Cause, HistoryStatus, KeyHistory, Run} from './api.js' */

/** @type {Record<string, [tone: string, text: string]>} */
const results = {
  running: ['ready', 'running'],
  ack: ['succeeded', 'succeeded'],
  nack: ['failed', 'failed'],
  terminal: ['failed', 'failed for good'],
  release: ['absent', 'given back'],
  expired: ['failed', 'lease ran out'],
};

/** @param {HistoryStatus} status */
export const historyOff = (status) => Number(status.maxSize) === 0 && 'History is off: the spec has history.maxSize: 0.';

/**
 * Says why runs that started after a time may be missing.
 * @param {HistoryStatus} status @param {number} since In milliseconds since 1970. @param {string} now
 */
export const historyGaps = ({error, skippedRuns, skipTime}, since, now) => [
  error && `history cannot be stored now: ${error}`,
  skipTime && Date.parse(skipTime) > since && `the queue's history has left out ${count(skippedRuns, 'run')}, the latest ${relative(skipTime, now)}`,
].map((text) => text && h('p', {class: 'concern'}, sentence(text)));

/** @param {KeyHistory|Failure} history */
export const timeline = (history) => h('section', {id: 'history', class: 'panel'},
  h('h2', {}, 'Latest runs'), history instanceof Failure ? unreadable(history) : runList(history));

/** @param {KeyHistory} history */
function runList({runs, activity, history, readTime}) {
  const longest = Math.max(1, ...runs.map((run) => milliseconds(run.wait) + ranFor(run, readTime)));
  const oldest = runs.at(-1);
  return [
    historyGaps(history, oldest ? Date.parse(oldest.startTime) : -Infinity, readTime),
    runs.length ? h('ol', {}, runs.map((run) => entry(run, longest, readTime))) : empty(historyOff(history) || 'No run of this key is remembered.'),
    activity && h('div', {class: 'summary quiet'},
      `${count(activity.recentRuns, 'run')} in the last 5 to 6 minutes. `, !activity.looping && abridged(activity.message, 400)),
  ];
}

/** @param {Run} run @param {string} now */
const ranFor = (run, now) => (word(run.result) === 'running' ? Date.parse(now) - Date.parse(run.startTime) : milliseconds(run.duration));

/** @param {Run} run @param {number} longest The time that fills the bar. @param {string} now */
function entry(run, longest, now) {
  const [tone, result] = results[word(run.result)] ?? ['absent', 'end not recorded'];
  const waited = milliseconds(run.wait), ran = ranFor(run, now);
  const [start, length] = [waited, ran].map((ms) => (99 * ms) / longest);
  return h('li', {key: run.token, class: tone},
    h('div', {}, relative(run.startTime, now), ' ', h('time', {class: 'quiet', datetime: run.startTime}, run.startTime.replace(/(\.\d{3})\d+/, '$1'))),
    h('div', {},
      h('span', {class: 'badge'}, result), ' ', why(run),
      run.cause && h('div', {}, change(run.cause, run.ownWrite)),
      h('div', {class: 'quiet'}, [
        run.worker && `on ${run.worker}`, run.attempt > 1 && `attempt ${run.attempt}`,
        run.againAfter && `asked to run again after ${age(milliseconds(run.againAfter))}`,
      ].filter(Boolean).join(' · ')),
      run.error && h('pre', {class: 'error'}, run.error)),
    h('div', {class: 'timing quiet'},
      h('svg', {viewBox: '0 0 100 6', preserveAspectRatio: 'none', 'aria-hidden': 'true'},
        h('path', {class: 'waited', d: `M0 3h${start.toFixed(1)}`}), h('path', {d: `M${start.toFixed(1)} 3h${(length + 1).toFixed(1)}`})),
      [run.wait && `waited ${age(waited)}`, (run.duration || ran > 0) && `ran ${age(ran)}`].filter(Boolean).join(' · ')));
}

/** @param {Run} run */
function why({reason, cause, eventCount}) {
  if (cause) return describeCause(cause) + (eventCount > 1 ? `, the latest of ${count(eventCount, 'event')}` : '');
  return {event: 'An event', retry: 'A retry after a failure', requeue: 'An earlier run asked for it'}[word(reason)] ?? 'Its start was not recorded';
}

/** Says who changed what. @param {Cause} cause @param {boolean} own */
function change({object, writer, overwrittenWriter, changedPaths}, own) {
  if (!object && !writer) return '';
  return [
    'Writer: ', writer ? h('b', {}, writer) : 'unknown', own && " (this key's own write)", overwrittenWriter && [', over ', h('b', {}, overwrittenWriter)],
    changedPaths.length > 0 && [' · changed ', h('span', {class: 'key'}, changedPaths.join(', '))],
  ];
}
