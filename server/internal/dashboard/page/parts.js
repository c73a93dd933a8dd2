// Pieces that several views have.

import {h} from './dom.js';
import {count, limitNames, qualified, sentence, whole, word} from './text.js';

/** @import {Child} from './dom.js' */
/** @import {Key, Queue} from './api.js' */

/** @param {string} state An enum value. @param {string} [detail] */
export const badge = (state, detail = '') => h('span', {class: `badge ${word(state)}`}, qualified(word(state), detail));

/** @param {Key} key */
export const keyBadge = (key) => badge(key.state, word(key.state) === 'waiting' ? word(key.waitReason) : '');

/** @param {string} label @param {() => unknown} onclick @param {string} [style] */
export const button = (label, onclick, style) => h('button', {type: 'button', onclick, class: style}, label);

/** @param {string} text */
export const empty = (text) => h('p', {class: 'empty'}, text);

/** @param {string[]} headings One that starts with "#" is over numbers. @param {Child[]} rows */
export const table = (headings, rows) => h('table', {},
  h('thead', {}, h('tr', {}, headings.map((text) => h('th', {scope: 'col', class: text.startsWith('#') && 'number'}, text.replace('#', ''))))),
  h('tbody', {}, rows));

/** @param {string|number} n */
export const numberCell = (n) => h('td', {class: Number(n) ? 'number' : 'number quiet'}, whole(n));

/** @param {Queue} queue */
export const workload = (queue) => h('span', {class: 'quiet'},
  `${count(queue.workers, 'worker')} · ${whole(queue.keys?.leased)} leased`, queue.resyncing && ' · resyncing');

/** Says what keeps a queue from its work. @param {Queue} queue */
export function concerns({status, keys, workers, limitedBy, watches}) {
  const active = word(status.state) === 'active';
  return [
    !active && (status.message || `the queue is ${word(status.state)}`),
    active && workers === 0 && Number(keys?.ready) > 0 && 'keys are ready, and there is no worker',
    limitedBy.length > 0 && `the queue is at its ${limitNames(limitedBy)}`,
    ...watches.map((w) => word(status.state) !== 'pending' && word(w.state) !== 'active' && qualified(`the watch “${w.name}” is ${word(w.state)}`, w.reason)),
  ].map((text) => text && h('p', {class: 'concern'}, sentence(text)));
}
