// Shortcuts. None of them changes a queue.

import {h} from './dom.js';
import {above} from './places.js';
import {current} from './route.js';

export const shortcuts = h('span', {class: 'shortcuts'},
  [['j', 'next'], ['k', 'previous'], ['Enter', 'open'], ['/', 'search'], ['u', 'up']].map(([key, what]) => h('span', {}, h('kbd', {}, key), ` ${what}`)));

/** How often Enter was pressed in the search box, while the results of what it holds had not come. */
let enters = 0;

export function forgetEnters() {
  enters = 0;
}

/** Is called once the results are drawn. One Enter goes to the first of them, and a second opens it. */
export function followEnters() {
  const first = enters > 0 && document.activeElement?.id === 'search' && document.querySelector('.results a.row');
  if (first instanceof HTMLElement) {
    first.focus();
    if (enters > 1) first.click();
  }
  enters = 0;
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  if (event.target instanceof HTMLInputElement) {
    if (event.key === 'Enter' && event.target.id === 'search' && !event.isComposing) {
      enters++;
      event.preventDefault();
    }
    return;
  }
  switch (event.key) {
    case 'j': move(1); break;
    case 'k': move(-1); break;
    case '/': document.getElementById('search')?.focus(); break;
    case 'u': location.hash = above(current()); break;
    default: return;
  }
  event.preventDefault();
}

/** @param {number} step */
function move(step) {
  const links = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll('a.row'))];
  const at = links.findIndex((link) => link.closest('tr, article')?.contains(document.activeElement));
  links[Math.max(0, at + step)]?.focus();
}
