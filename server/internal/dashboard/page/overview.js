// The view of all queues.

import {charts} from './charts.js';
import {h} from './dom.js';
import {badge, concerns, empty, workload} from './parts.js';
import {href} from './route.js';
import {count, word} from './text.js';

/** @import {Queue} from './api.js' */
/** @import {Load} from './main.js' */

/** @type {Load} */
export async function loadOverview(_route, listing) {
  const {queues} = await listing;
  const states = ['paused', 'pending', 'stopped'].flatMap((state) => {
    const n = queues.filter((queue) => word(queue.status.state) === state).length;
    return n ? [`${n} ${state}`] : [];
  });
  return () => [
    h('div', {class: 'heading'}, h('h1', {}, 'Queues'), h('span', {class: 'quiet'}, [count(queues.length, 'queue'), ...states].join(' · '))),
    queues.length ? h('div', {class: 'panel'}, queues.map(row)) : empty('The broker has no queue that you may view.'),
  ];
}

/** @param {Queue} queue */
const row = (queue) => h('article', {key: queue.name, class: 'queue'},
  h('div', {},
    h('h2', {}, h('a', {class: 'row', href: href({queue: queue.name})}, queue.name), ' ', badge(queue.status.state)),
    workload(queue),
    concerns(queue)),
  charts(queue.name));
