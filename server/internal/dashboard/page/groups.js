// A queue's groups, and what holds them back.

import {hold, release} from './actions.js';
import {Failure} from './api.js';
import {h} from './dom.js';
import {badge, button, empty, shortened, table, unreadable} from './parts.js';
import {abridged, limitNames, relative, whole, word} from './text.js';

/** @import {Act} from './actions.js' */
/** @import {Group, Groups} from './api.js' */
/** @import {Page} from './main.js' */

/** A hold without an end is stored as one of ten years. */
const fiveYears = 5 * 365 * 86_400_000;

/** @param {Group} group */
const stopped = (group) => ['held', 'broken'].includes(word(group.state));

/** @param {Group} group @param {string} now */
export const heldBackBy = ({holdTime, probeTime, limitedBy}, now) => [
  holdTime && `a hold (${Date.parse(holdTime) - Date.parse(now) > fiveYears ? 'until released' : `ends ${relative(holdTime, now)}`})`,
  probeTime && `groups.breaker (${Date.parse(probeTime) > Date.parse(now) ? `probes ${relative(probeTime, now)}` : 'a probe is due'})`,
  limitNames(limitedBy.filter((limit) => !['hold', 'breaker'].includes(word(limit)))),
].filter(Boolean).join(' and ');

/** @param {Act} act @param {string} queue @param {Group} group */
export const groupButton = (act, queue, group) =>
  (stopped(group) ? button('Release', () => release(act, queue, group.name)) : button('Hold', () => hold(act, queue, group.name)));

/** @param {Page} page @param {Groups|Failure} listed */
export const groupsPanel = (page, listed) => h('section', {id: 'groups', class: 'panel'},
  h('div', {class: 'toolbar'}, h('h2', {}, 'Groups'), h('div', {class: 'buttons'}, button('Hold a group', () => hold(page.act, page.route.queue)))),
  listed instanceof Failure ? unreadable(listed) : groupList(page, listed));

/** @param {Page} page @param {Groups} listed */
function groupList({act, redraw, route: {queue}}, {groups, truncated, readTime}) {
  if (!groups.length) return empty('No group is broken, held, limited or busy.');
  // By name, a group keeps its row as its runs come and go.
  const sorted = groups.toSorted((a, b) => Number(stopped(b)) - Number(stopped(a)) || a.name.localeCompare(b.name, 'en'));
  const [shown, more] = shortened(sorted, {name: `groups of ${queue}`, first: 10, label: 'Show more groups', redraw});
  return [
    table(['Group', 'State', '#Keys', '#Ready', '#Leased', 'Held back by', ''], shown.map((group) => h('tr', {key: group.name},
      h('td', {class: group.name ? 'key' : 'quiet'}, abridged(group.name, 120) || 'The group without a name'),
      h('td', {}, badge(group.state)),
      /** @type {const} */ (['keys', 'ready', 'leased']).map((unit) => h('td', {class: 'number', 'data-unit': unit === 'keys' ? 'in all' : unit}, whole(group[unit]))),
      h('td', {class: 'why'}, heldBackBy(group, readTime), group.reason && h('div', {class: 'error'}, group.reason)),
      h('td', {}, h('div', {class: 'buttons'}, groupButton(act, queue, group))))), 'list'),
    h('div', {class: 'summary'}, more, truncated && h('span', {class: 'quiet'}, 'There may be more groups than the broker lists.')),
  ];
}
