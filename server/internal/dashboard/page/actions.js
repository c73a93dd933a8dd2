// What an operator can do. Each action resolves to what happened, in words.

import {call} from './api.js';
import {h, patch} from './dom.js';
import {button} from './parts.js';
import {word} from './text.js';

/** @typedef {(what: string, action: () => Promise<string>) => void} Act Runs an action, and shows how it ended. */

/** @param {Act} act @param {string} queue */
export const pause = (act, queue) => act(`pause ${queue}`, async () => {
  await call('PauseQueue', {queue});
  return `Paused ${queue}. Runs in flight finish, and events are still accepted.`;
});

/** @param {Act} act @param {string} queue */
export const resume = (act, queue) => act(`resume ${queue}`, async () => {
  await call('ResumeQueue', {queue});
  return `Resumed ${queue}.`;
});

/** @param {Act} act @param {string} queue @param {string} key */
export const retry = (act, queue, key) => act(`retry ${key}`, async () => {
  const [state] = (await call('RetryKeys', {queue, keys: [key]})).previousStates.map(word);
  if (state === 'absent') return `${key} is no longer in ${queue}.`;
  return state === 'leased' ? `${key} is running, and will run once more.` : `Retried ${key}.`;
});

/** @param {Act} act @param {string} queue @param {string} key */
export async function drop(act, queue, key) {
  if (!(await confirmDrop(queue, key))) return;
  act(`drop ${key}`, async () => {
    const [state] = (await call('DropKeys', {queue, keys: [key]})).previousStates.map(word);
    if (state === 'absent') return `${key} is no longer in ${queue}.`;
    return state === 'leased' ? `${key} is running, and keeps its lease. What was to follow is dropped.` : `Dropped ${key}.`;
  });
}

/** @param {string} queue @param {string} key @returns {Promise<boolean>} */
function confirmDrop(queue, key) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById('confirm'));
  return new Promise((resolve) => {
    /** @param {boolean} yes */
    const answer = (yes) => () => {
      resolve(yes);
      dialog.close();
    };
    patch(dialog,
      h('h2', {id: 'question'}, `Drop this key from ${queue}?`),
      h('pre', {}, key),
      h('p', {}, 'Its failures and timers are forgotten, and it does not run until its next event.'),
      // The first button gets the focus, so that Enter does no harm.
      h('div', {class: 'buttons'}, button('Cancel', answer(false)), button('Drop key', answer(true), 'danger')));
    dialog.oncancel = () => resolve(false);
    dialog.showModal();
  });
}
