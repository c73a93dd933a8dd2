// The view of all queues, the troubled ones first, and the search through all of them.

import {asFailure, Failure} from './api.js';
import {charts} from './charts.js';
import {h} from './dom.js';
import {byRelevance, countFailing, searchKeys} from './listing.js';
import {empty, keyBadge, keyLink, searchBox, shortened, table, workload} from './parts.js';
import {reading, readingControls, standingSince} from './readings.js';
import {href} from './route.js';
import {count, sentence, word} from './text.js';
import {concerns, stateBadge, troublesOf, urgency} from './troubles.js';

/** @import {Key, Queue} from './api.js' */
/** @import {Load, Page} from './main.js' */
/** @import {Effort, Reading} from './readings.js' */
/** @import {Trouble} from './troubles.js' */
/** @typedef {{matches: {queue: string, key: Key}[], complete: boolean, problems: string[]}} Search */

const matchesPerState = 20;

/** @type {Load} */
export async function loadOverview(route, listing) {
  const {queues} = await listing, search = route.search.trim();
  const [census, found] = await Promise.all([
    reading('failing', async (effort) => new Map(await Promise.all(
      queues.map(async (queue) => /** @type {const} */ ([queue.name, await countFailing(queue, effort).catch(asFailure)]))))),
    search ? reading(href({search}), (effort) => searchQueues(queues, search, effort)) : undefined,
  ]);
  const rows = queues.map((queue) => ({queue, troubles: troublesOf(queue, census.value.get(queue.name))}));
  rows.sort((a, b) => urgency(b.troubles) - urgency(a.troubles));
  const shown = rows.filter(({queue}) => queue.name.includes(search.toLowerCase()));
  const tallies = [
    {n: rows.filter(({troubles}) => troubles.length > 0).length, what: 'troubled'},
    ...['paused', 'pending', 'stopped'].map((what) => ({n: queues.filter((queue) => word(queue.status.state) === what).length, what})),
  ].flatMap(({n, what}) => (n ? [`${n} ${what}`] : []));
  /** @param {Page} page */
  const draw = (page) => [
    h('div', {class: 'heading'},
      h('h1', {}, 'Queues'), h('span', {class: 'quiet'}, [count(queues.length, 'queue'), ...tallies].join(' · ')),
      searchBox(page.route.search, 'Search all keys and errors', page.search)),
    h('div', {class: 'results stack', 'aria-busy': search !== page.route.search.trim() && 'true'},
      found && matchesPanel(page, found),
      shown.length > 0 && h('section', {id: 'queues', class: 'panel'}, shown.map(row)),
      queues.length === 0 && empty('The broker has no queue that you may view.')),
  ];
  return {draw, standingSince: standingSince(census, found)};
}

/** @param {Queue[]} queues @param {string} search @param {Effort} effort @returns {Promise<Search>} */
async function searchQueues(queues, search, effort) {
  /** @type {Search} */
  const found = {matches: [], complete: true, problems: []};
  const results = await Promise.all(queues.map((queue) => searchKeys(queue, search, matchesPerState, effort).catch(asFailure)));
  results.forEach((result, i) => {
    const queue = queues[i].name;
    if (result instanceof Failure) {
      found.problems.push(`the queue ${queue} could not be searched: ${result.message}`);
    } else {
      found.matches.push(...result.keys.map((key) => ({queue, key})));
      found.complete &&= result.complete;
    }
  });
  const order = byRelevance(search);
  found.matches.sort((a, b) => order(a.key, b.key));
  return found;
}

/** @param {Page} page @param {Reading<Search>} read */
function matchesPanel(page, read) {
  const {matches, complete, problems} = read.value;
  const [shown, more] = shortened(matches, {name: read.name, first: 50, label: 'Show more keys', redraw: page.redraw});
  return h('section', {id: 'matches', class: 'panel'},
    h('h2', {}, 'Keys'),
    problems.map((problem) => h('p', {class: 'concern'}, sentence(problem))),
    matches.length
      ? table(['Key', 'Queue', 'State', 'Last error'], shown.map(({queue, key}) => h('tr', {key: `${queue}/${key.key}`},
        h('td', {}, keyLink(queue, key.key)),
        h('td', {}, h('a', {href: href({queue, search: page.route.search})}, queue)),
        h('td', {}, keyBadge(key)),
        h('td', {class: 'last'}, h('div', {class: 'error'}, key.lastError)))), 'list')
      : empty(`No key matches${complete && !problems.length ? '' : ' among those read so far'}.`),
    h('div', {class: 'summary'},
      matches.length > 0 && h('span', {class: 'quiet'}, count(matches.length, 'key'), !complete && ' so far; there may be more'),
      more, readingControls(page, read)));
}

/** @param {{queue: Queue, troubles: Trouble[]}} row */
const row = ({queue, troubles}) => h('article', {key: queue.name, class: 'queue'},
  h('div', {},
    h('h2', {}, h('a', {class: 'row', href: href({queue: queue.name})}, queue.name), ' ', stateBadge(queue, troubles)),
    workload(queue),
    concerns(troubles)),
  charts(queue.name));
