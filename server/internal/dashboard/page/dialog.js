// Asks before an action.

import {h, patch} from './dom.js';
import {vacate} from './pointer.js';

/** @import {Child} from './dom.js' */

/**
 * Resolves to the fields of the form, or to nothing if the operator backs out. Unless a field asks for the focus,
 * the button that backs out gets it, so that a second Enter does no harm.
 * @param {{question: string, no: string, yes: string, style: string}} words @param {...Child} content
 * @returns {Promise<FormData|undefined>}
 */
export function ask({question, no, yes, style}, ...content) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById('confirm')), opener = document.activeElement;
  // The dialog may put its own button where this one is.
  if (opener instanceof HTMLButtonElement) vacate(opener, opener.getBoundingClientRect());
  return new Promise((resolve) => {
    /** @param {FormData} [fields] */
    const answer = (fields) => {
      resolve(fields);
      dialog.close();
    };
    /** @param {SubmitEvent & {target: HTMLFormElement}} event */
    const onsubmit = (event) => {
      event.preventDefault();
      answer(new FormData(event.target));
    };
    patch(dialog); // What was typed into the last form goes.
    patch(dialog, h('form', {onsubmit},
      h('h2', {id: 'question'}, question), content,
      h('div', {class: 'buttons'}, h('button', {type: 'button', autofocus: true, onclick: () => answer()}, no), h('button', {class: style}, yes))));
    dialog.oncancel = () => resolve(undefined);
    dialog.showModal();
  });
}

// A question belongs to the view that asked it.
addEventListener('hashchange', () => document.querySelector('dialog')?.close());
