// The keys that loop or run most, as `reconq top` lists them.

import {Failure} from './api.js';
import {h} from './dom.js';
import {empty, keyLink, shortened, table, unreadable} from './parts.js';
import {abridged, relative, whole} from './text.js';
import {historyGaps, historyOff} from './timeline.js';

/** @import {Activity, BusyKeys} from './api.js' */
/** @import {Page} from './main.js' */

/** The longest time that a key's recent runs cover, in milliseconds. */
const recentWindow = 6 * 60_000;

/** @type {Record<string, [tone: string, text: string]>} */
const patterns = {
  RUN_PATTERN_BUSY: ['ready', 'busy'],
  RUN_PATTERN_TIMER: ['absent', 'timer'],
  RUN_PATTERN_FAILING: ['waiting', 'failing'],
  RUN_PATTERN_OWN_WRITES: ['failed', 'loop'],
  RUN_PATTERN_LIKELY_OWN_WRITES: ['failed', 'likely loop'],
  RUN_PATTERN_TWO_WRITERS: ['failed', 'loop'],
};

/** @param {Activity} activity */
function patternBadge({pattern, looping}) {
  const [tone, text] = patterns[pattern] ?? [];
  return tone === 'failed' && !looping ? h('span', {class: 'badge absent'}, 'past loop') : text && h('span', {class: `badge ${tone}`}, text);
}

/** @param {Page} page @param {BusyKeys|Failure} busy */
export const busyPanel = (page, busy) => h('section', {id: 'busy', class: 'panel'},
  h('h2', {}, 'Busiest keys ', h('span', {class: 'quiet aside'}, 'of the last 5 to 6 minutes')),
  busy instanceof Failure ? unreadable(busy) : busyList(page, busy));

/** @param {Page} page @param {BusyKeys} busy */
function busyList({route: {queue}, redraw}, {keys, history, readTime}) {
  const [shown, more] = shortened(keys, {name: `busiest of ${queue}`, first: 5, label: 'Show more keys', redraw});
  return [
    historyGaps(history, Date.parse(readTime) - recentWindow, readTime),
    keys.length
      ? table(['Key', 'Pattern', '#Runs', 'Last run', 'Why it runs'], shown.map((a) => h('tr', {key: a.key},
        h('td', {}, keyLink(queue, a.key)),
        h('td', {}, patternBadge(a)),
        h('td', {class: 'number', 'data-unit': a.recentRuns === '1' ? 'run' : 'runs'}, whole(a.recentRuns)),
        h('td', {class: 'time'}, relative(a.lastRunTime, readTime)),
        h('td', {class: 'why'}, abridged(a.message, 400)))), 'list')
      : empty(historyOff(history) || 'No key has run lately.'),
    h('div', {class: 'summary'}, more),
  ];
}
