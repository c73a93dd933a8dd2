// The view of one queue.

import {pause, resume} from './actions.js';
import {asFailure, call} from './api.js';
import {busyPanel} from './busy.js';
import {charts} from './charts.js';
import {sharingPanels} from './declared.js';
import {h} from './dom.js';
import {groupsPanel} from './groups.js';
import {keysPanel, loadKeys} from './keys.js';
import {countFailing} from './listing.js';
import {badge, button, empty, noteRow, numberCell, table, workload} from './parts.js';
import {reading, standingSince} from './readings.js';
import {relative, word} from './text.js';
import {concerns, stateBadge, troublesOf} from './troubles.js';

/** @import {Watch, Worker} from './api.js' */
/** @import {Load, Page} from './main.js' */

/** @type {Load} */
export async function loadQueue(route) {
  const request = {queue: route.queue};
  const {queue} = await call('GetQueue', request);
  const [{workers}, found, busy, groups] = await Promise.all([
    call('ListWorkers', request), loadKeys(queue, route), call('ListBusyKeys', request).catch(asFailure),
    queue.groups && call('ListGroups', request).catch(asFailure),
  ]);
  // The first tab has read the failing keys already.
  const census = found.value.show === 'failing' && !found.value.search ? undefined : await reading(`failing in ${queue.name}`, (effort) => countFailing(queue, effort));
  const troubles = troublesOf(queue, census?.value ?? {keys: found.value.keys.length, complete: found.value.complete});
  const now = 'readTime' in busy ? busy.readTime : new Date().toISOString();
  /** @param {Page} page */
  const draw = (page) => [
    h('div', {class: 'heading'},
      h('h1', {}, queue.name), stateBadge(queue, troubles), workload(queue),
      h('div', {class: 'buttons'}, word(queue.status.state) === 'paused'
        ? button('Resume', () => resume(page.act, queue.name), 'primary')
        : button('Pause', () => pause(page.act, queue.name)))),
    concerns(troubles),
    h('div', {class: 'panel large'}, charts(queue.name)),
    keysPanel(page, queue, found),
    busyPanel(page, busy),
    groups && groupsPanel(page, groups),
    h('div', {class: 'pair'},
      h('section', {id: 'watches', class: 'panel'}, h('h2', {}, 'Watches'), queue.watches.length
        ? h('div', {class: 'scroll'}, table(['Watch', 'State', '#Objects', '#Events', '#Dropped', '#Errors'], queue.watches.map(watchRows)))
        : empty(queue.declaredWatches.length ? 'Only those that workers have declared.' : 'This broker watches nothing for the queue.')),
      h('section', {id: 'workers', class: 'panel'}, h('h2', {}, 'Workers'), workers.length
        ? h('div', {class: 'scroll'}, table(['Worker', 'Broker', '#Busy', '#Deliveries', 'Connected'], workers.map((w) => workerRow(w, now))))
        : empty('No worker is connected.'))),
    sharingPanels(queue),
    queue.spec && h('details', {class: 'panel'}, h('summary', {}, 'Spec in force'), h('pre', {}, JSON.stringify(queue.spec, null, 2))),
  ];
  return {draw, standingSince: standingSince(found, census)};
}

/** @param {Watch} w */
const watchRows = (w) => [
  h('tr', {},
    h('td', {}, w.name, ' ', h('span', {class: 'quiet'}, `${w.apiVersion} ${w.kind}`, w.optional && ', optional')),
    h('td', {}, badge(w.state, w.reason)),
    [w.objects, w.events, w.dropped, w.errors].map(numberCell)),
  noteRow(6, w.lastError),
];

/** @param {Worker} w @param {string} now */
const workerRow = (w, now) => h('tr', {},
  h('td', {}, w.name, ' ', h('span', {class: 'quiet'}, w.address)),
  h('td', {}, w.broker),
  h('td', {class: 'number'}, `${Math.max(0, w.concurrency - w.credits)} of ${w.concurrency}`),
  numberCell(w.deliveries),
  h('td', {class: 'time'}, relative(w.connectTime, now)));
