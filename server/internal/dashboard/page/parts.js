// Pieces that several views have.

import {h} from './dom.js';
import {href} from './route.js';
import {abridged, count, qualified, sentence, whole, word} from './text.js';

/** @import {Child} from './dom.js' */
/** @import {Failure, Key, Queue} from './api.js' */

/** @param {string} state An enum value. @param {string} [detail] */
export const badge = (state, detail = '') => h('span', {class: `badge ${word(state)}`}, qualified(word(state), detail));

/** @param {Key} key */
export const keyBadge = (key) => badge(key.state, word(key.state) === 'waiting' ? word(key.waitReason) : '');

/**
 * A button with another label is another element, so that neither the focus nor a click passes from Pause to Resume.
 * @param {string} label @param {() => unknown} onclick @param {string} [style]
 */
export const button = (label, onclick, style) => h('button', {key: label, type: 'button', onclick, class: style}, label);

/** @param {string} text */
export const empty = (text) => h('p', {class: 'empty'}, text);

/** @param {string[]} headings One that starts with "#" is over numbers. @param {Child[]} rows @param {string} [style] */
export const table = (headings, rows, style) => h('table', {class: style},
  h('thead', {}, h('tr', {}, headings.map((text) => h('th', {scope: 'col', class: text.startsWith('#') && 'number'}, text.replace('#', ''))))),
  h('tbody', {}, rows));

/** @param {string|number} n */
export const numberCell = (n) => h('td', {class: Number(n) ? 'number' : 'number quiet'}, whole(n));

/** A row under another, for text that is too long for a cell. @param {number} colspan @param {string} text */
export const noteRow = (colspan, text) => text && h('tr', {class: 'note'}, h('td', {colspan}, h('div', {class: 'error'}, text)));

/** @param {Queue} queue */
export const workload = (queue) => h('span', {class: 'quiet'},
  `${count(queue.workers, 'worker')} · ${whole(queue.keys?.leased)} leased`, queue.resyncing && ' · resyncing',
  queue.application && ` · application ${queue.application}`);

/** @param {string} queue @param {string} key */
export const keyLink = (queue, key) => h('a', {class: 'row key', href: href({queue, key})}, abridged(key, 120));

/** @param {Failure} failure */
export const unreadable = (failure) => h('p', {class: 'concern'}, sentence(`this could not be read: ${failure.message}`));

/** @param {string} search @param {string} label @param {(text: string) => void} onsearch */
export const searchBox = (search, label, onsearch) => h('input', {
  id: 'search', type: 'search', value: search, placeholder: label, 'aria-label': label,
  autocomplete: 'off', spellcheck: 'false', maxlength: 1024, oninput: (event) => onsearch(event.target.value),
});

/** How many items the operator has asked to see of each list. @type {Map<string, number>} */
const lengths = new Map();

/**
 * Returns the first items of a list, and a button that shows more if there are any.
 * @template T @param {T[]} items @param {{name: string, first: number, label: string, redraw: () => void}} list
 * @returns {[T[], Child]}
 */
export function shortened(items, {name, first, label, redraw}) {
  const length = lengths.get(name) ?? first;
  const lengthen = () => {
    lengths.set(name, length + 50);
    redraw();
  };
  return [items.slice(0, length), items.length > length && [h('span', {class: 'quiet'}, `${whole(items.length - length)} more `), button(label, lengthen)]];
}
