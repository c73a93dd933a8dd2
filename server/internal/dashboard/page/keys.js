// The list of a queue's keys, with its filters.

import {drop, retry} from './actions.js';
import {call} from './api.js';
import {h} from './dom.js';
import {button, empty, keyBadge, table} from './parts.js';
import {href} from './route.js';
import {count, relative, whole, word} from './text.js';

/** @import {Key, Queue} from './api.js' */
/** @import {Page} from './main.js' */
/** @import {Route} from './route.js' */
/** @typedef {{keys: Key[], complete: boolean, readTime: string, show: string, search: string}} Found */

const states = /** @type {const} */ (['parked', 'waiting', 'leased', 'ready']);
const tabs = ['failing', ...states, 'all'];
/** What one poll may ask of the broker for each state, until the operator asks for more. */
const pageSize = 50, pages = 3;

/** How long a result stands that took the store thousands of keys to find. */
const costlyLife = 30_000;

let reach = {link: '', times: 1};
/** @type {{found: Found, until: number} | undefined} */
let costly;

/** Has the next poll read the keys again, whatever that costs. */
export function forgetKeys() {
  costly = undefined;
}

/** @param {Route} route */
const tabOf = (route) => (tabs.includes(route.show) ? route.show : 'failing');

/** Asks for each state apart, so that a backlog of ready keys hides no failing one. @param {Route} route @returns {Promise<Found>} */
export async function findKeys(route) {
  if (reach.link !== href(route)) [reach, costly] = [{link: href(route), times: 1}, undefined];
  if (costly && Date.now() < costly.until) return costly.found;
  const show = tabOf(route), search = route.search.trim(), {link, times} = reach;
  let far = times > 1;
  const parts = await Promise.all(states.filter((state) => [state, 'failing', 'all'].includes(show)).map(async (state) => {
    const request = {queue: route.queue, state: `KEY_STATE_${state.toUpperCase()}`, failing: show === 'failing', search, pageSize};
    let last = await call('ListKeys', request);
    const keys = [...last.keys];
    for (let page = 1; last.nextPageToken && page < pages * times && keys.length < pageSize * times; page++) {
      far = true;
      last = await call('ListKeys', {...request, pageToken: last.nextPageToken});
      keys.push(...last.keys);
    }
    return {...last, keys};
  }));
  // A key that moves can be listed twice. By name, it keeps its row as it changes state.
  const keys = [...new Map(parts.flatMap((part) => part.keys).map((key) => [key.key, key])).values()];
  keys.sort((a, b) => a.key.localeCompare(b.key, 'en', {numeric: true}));
  const found = {keys, complete: parts.every((part) => !part.nextPageToken), readTime: parts[0].readTime, show, search};
  if (far && link === reach.link) costly = {found, until: Date.now() + costlyLife};
  return found;
}

/** @param {Page} page @param {Queue} queue @param {Found} found */
export function keysPanel(page, queue, found) {
  const {route} = page, search = route.search.trim();
  /** @param {string} tab */
  const tabLink = (tab) => {
    const state = states.find((s) => s === tab);
    return h('a', {href: href({...route, show: tab}), 'aria-current': tab === tabOf(route) && 'true'},
      tab, state && h('span', {class: 'quiet'}, ` ${whole(queue.keys?.[state])}`));
  };
  const lookFurther = () => {
    reach.times *= 2;
    forgetKeys();
    page.refresh();
  };
  const kind = found.show === 'all' ? 'key' : `${found.show} key`;
  return h('section', {id: 'keys', class: 'panel'},
    h('div', {class: 'toolbar'},
      h('h2', {}, 'Keys'),
      h('nav', {class: 'tabs', 'aria-label': 'Which keys'}, tabs.map(tabLink)),
      h('input', {
        id: 'search', type: 'search', value: route.search, placeholder: 'Search keys and errors', 'aria-label': 'Search keys and errors',
        autocomplete: 'off', spellcheck: 'false', maxlength: 1024, oninput: (event) => page.search(event.target.value),
      })),
    found.keys.length
      ? table(['Key', 'State', '#Failures', 'When', 'Last error', ''], found.keys.map((key) => row(page, key, found.readTime)))
      : empty(`No ${kind}${found.search && ' matches'}${found.complete ? '' : ' among those read so far'}.`),
    h('div', {class: 'summary'},
      found.keys.length > 0 && h('span', {class: 'quiet'}, count(found.keys.length, kind), !found.complete && ' so far; there may be more'),
      !found.complete && button('Look further', lookFurther),
      search && h('a', {href: href({queue: queue.name, key: search})}, `Explain the key “${search}”`)));
}

/** @param {Page} page @param {Key} key @param {string} now */
const row = ({act, route: {queue}}, key, now) => h('tr', {key: key.key},
  h('td', {class: 'key'}, h('a', {class: 'row', href: href({queue, key: key.key})}, key.key)),
  h('td', {}, keyBadge(key)),
  h('td', {class: 'number failures'}, whole(key.failures)),
  h('td', {class: 'time'}, when(key, now)),
  h('td', {class: 'last'}, h('div', {class: 'error'}, key.lastError)),
  h('td', {}, h('div', {class: 'buttons'}, button('Retry', () => retry(act, queue, key.key)), button('Drop', () => drop(act, queue, key.key)))));

/** @param {Key} key @param {string} now */
function when(key, now) {
  if (key.lease) return `started ${relative(key.lease.startTime, now)}`;
  return word(key.state) === 'parked' ? `forgotten ${relative(key.forgetTime, now)}` : `due ${relative(key.dueTime, now)}`;
}
