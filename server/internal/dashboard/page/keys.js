// The list of a queue's keys, with its filters. Failing keys are shown in groups.

import {cancel, drop, retry, retryAll} from './actions.js';
import {h} from './dom.js';
import {errorOf, groupFailures} from './failures.js';
import {byRelevance, listKeys, searchKeys, states} from './listing.js';
import {button, empty, keyBadge, keyLink, searchBox, shortened, table} from './parts.js';
import {reading, readingControls} from './readings.js';
import {href} from './route.js';
import {abridged, count, relative, whole, word} from './text.js';

/** @import {Key, Queue} from './api.js' */
/** @import {FailureGroup, Grouping} from './failures.js' */
/** @import {Listed} from './listing.js' */
/** @import {Page} from './main.js' */
/** @import {Reading} from './readings.js' */
/** @import {Route} from './route.js' */
/** @typedef {Listed & {show: string, search: string, grouping?: Grouping}} Found */

const tabs = ['failing', 'parked', 'waiting', 'leased', 'ready', 'all'];
const headings = ['Key', 'State', '#Failures', 'When', 'Last error', ''];
/** How many keys of each state are read, until the operator asks for more. */
const keysListed = 50, keysGrouped = 5000;

/** @param {Route} route */
const tabOf = ({show, search}) => (tabs.includes(show) ? show : search.trim() ? 'all' : 'failing');

/** @param {string} show */
const statesOf = (show) => states.filter((state) => [state, 'failing', 'all'].includes(show));

/** @param {Queue} queue @param {Route} route @returns {Promise<Reading<Found>>} */
export function loadKeys(queue, route) {
  const show = tabOf(route), search = route.search.trim();
  return reading(href({queue: queue.name, show, search}), async (effort) => {
    if (show === 'failing') {
      const listed = await listKeys(queue, states, {failing: true, search}, keysGrouped, effort);
      return {...listed, show, search, grouping: groupFailures(listed.keys)};
    }
    const listed = await (show === 'all' && search
      ? searchKeys(queue, search, keysListed, effort)
      : listKeys(queue, statesOf(show), {search}, keysListed, effort));
    return {...listed, keys: listed.keys.sort(byRelevance(search)), show, search};
  });
}

/** A ready or leased key has its run already. @param {string} state */
const retriable = (state) => ['waiting', 'parked'].includes(word(state));

/** @param {Page} page @param {Found} found @param {string} what @param {(key: Key) => boolean} [chosen] */
const retryFound = (page, {show, search}, what, chosen) =>
  retryAll(page.act, page.route.queue, what, {states: statesOf(show).filter(retriable), filter: {failing: show === 'failing', search}, chosen});

/** @param {Page} page @param {Queue} queue @param {Reading<Found>} read */
export function keysPanel(page, queue, read) {
  const {route} = page, found = read.value, {search} = found;
  /** @param {string} tab */
  const tabLink = (tab) => {
    const state = states.find((s) => s === tab);
    return h('a', {href: href({...route, show: tab}), 'aria-current': tab === tabOf(route) && 'true'},
      tab, state && h('span', {class: 'quiet'}, ` ${whole(queue.keys?.[state])}`));
  };
  const kind = found.show === 'all' ? 'key' : `${found.show} key`;
  const outdated = found.show !== tabOf(route) || search !== route.search.trim();
  const [groups, moreGroups] = shortened(found.grouping?.groups ?? [], {name: read.name, first: 10, label: 'Show more errors', redraw: page.redraw});
  return h('section', {id: 'keys', class: 'panel'},
    h('div', {class: 'toolbar'},
      h('h2', {}, 'Keys'),
      h('nav', {class: 'tabs', 'aria-label': 'Which keys'}, tabs.map(tabLink)),
      searchBox(route.search, 'Search keys and errors', page.search)),
    h('div', {class: 'results', 'aria-busy': outdated && 'true'},
      found.keys.length
        ? table(headings, found.grouping ? groups.map((group) => groupRows(page, read, group)) : found.keys.map((key) => row(page, key, found.readTime)), 'list')
        : empty(`No ${kind}${search && ' matches'}${found.complete ? '' : ' among those read so far'}.`),
      h('div', {class: 'summary'},
        found.keys.length > 0 && h('span', {class: 'quiet'},
          count(found.keys.length, kind), found.grouping && ` with ${count(found.grouping.groups.length, 'error')}`, !found.complete && ' so far; there may be more'),
        moreGroups,
        readingControls(page, read),
        search && !outdated && found.keys.some((key) => retriable(key.state)) &&
          button('Retry all matches', () => retryFound(page, found, `the keys that match “${abridged(search)}”`)),
        search && h('a', {href: href({queue: queue.name, key: search})}, `Explain the key “${abridged(search)}”`))));
}

/** @param {Page} page @param {Reading<Found>} read @param {FailureGroup} group */
function groupRows(page, {name, value: found}, group) {
  const error = errorOf(group), id = group.byName.fixed, parked = group.keys.filter((key) => word(key.state) === 'parked').length;
  const [keys, more] = shortened(group.keys, {name: `${name} ${id}`, first: 5, label: 'Show more keys', redraw: page.redraw});
  const retryGroup = () => retryFound(page, found, `the keys that fail with “${abridged(error)}”`, (key) => found.grouping?.groupOf(key) === group);
  // No key has a line break, so these rows cannot be taken for a key's.
  return [
    h('tr', {key: `error\n${id}`, class: 'failure'},
      h('td', {colspan: headings.length - 1},
        h('div', {class: 'error'}, abridged(error, 400) || 'No error was given.'),
        h('div', {class: 'tally'}, `${count(group.keys.length, 'key')}, of which ${whole(parked)} parked, with ${count(group.failures, 'failure')}`)),
      h('td', {}, h('div', {class: 'buttons'}, button('Retry all', retryGroup)))),
    keys.map((key) => row(page, key, found.readTime, error)),
    more && h('tr', {key: `more\n${id}`, class: 'more'}, h('td', {colspan: headings.length}, more)),
  ];
}

/** @param {Page} page @param {Key} key @param {string} now @param {string} [shownError] An error that stands above the row already. */
function row({act, route: {queue}}, key, now, shownError) {
  const {lease} = key;
  return h('tr', {key: key.key},
    h('td', {}, keyLink(queue, key.key)),
    h('td', {}, keyBadge(key)),
    h('td', {class: 'number', 'data-unit': 'failed'}, whole(key.failures)),
    h('td', {class: 'time'}, when(key, now)),
    h('td', {class: 'last'}, h('div', {class: 'error'}, key.lastError !== shownError && key.lastError)),
    h('td', {}, word(key.state) !== 'absent' && h('div', {class: 'buttons'},
      lease ? button('Cancel run', () => cancel(act, queue, key.key, lease)) : button('Retry', () => retry(act, queue, key.key)),
      button('Drop', () => drop(act, queue, key.key)))));
}

/** @param {Key} key @param {string} now */
function when(key, now) {
  if (key.lease) return `started ${relative(key.lease.startTime, now)}`;
  if (word(key.state) === 'absent') return 'has run before';
  return word(key.state) === 'parked' ? `forgotten ${relative(key.forgetTime, now)}` : `due ${relative(key.dueTime, now)}`;
}
