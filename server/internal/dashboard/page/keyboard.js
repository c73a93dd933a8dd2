// Shortcuts. None of them changes a queue.

import {h} from './dom.js';
import {current, href} from './route.js';

export const shortcuts = h('span', {class: 'shortcuts'},
  [['j', 'next'], ['k', 'previous'], ['Enter', 'open'], ['/', 'search'], ['u', 'up']].map(([key, what]) => h('span', {}, h('kbd', {}, key), ` ${what}`)));

/** @param {KeyboardEvent} event */
export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  if (event.target instanceof HTMLInputElement) {
    if (event.key === 'Enter' && event.target.id === 'search' && move(1)) event.preventDefault();
    return;
  }
  const {queue, key} = current();
  switch (event.key) {
    case 'j': move(1); break;
    case 'k': move(-1); break;
    case '/': document.getElementById('search')?.focus(); break;
    case 'u': location.hash = href(key ? {queue} : {}); break;
    default: return;
  }
  event.preventDefault();
}

/** @param {number} step */
function move(step) {
  const links = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll('a.row'))];
  const at = links.findIndex((link) => link.closest('tr, article')?.contains(document.activeElement));
  const next = links[Math.max(0, at + step)];
  next?.focus();
  return next !== undefined;
}
