// Remembers where the operator was in each list: the tab and the search, the scroll position, and the focus.

import {href, viewOf} from './route.js';

/** @import {Route} from './route.js' */
/** @typedef {{address: string, scroll: number, link: string, panel: string}} Place link is the one by which the list was left. */

/** @type {Map<string, Place>} */
const places = new Map();
/** The place to go back to, once its view is drawn. @type {Place|undefined} */
let awaited;
/** A search on the overview leads straight to a key, and "up" then leads back to that search. */
let openedFromOverview = false;

// The browser would scroll before the view has its data.
history.scrollRestoration = 'manual';

/** @param {Route} route */
const depth = ({queue, key}) => (key ? 2 : queue ? 1 : 0);

/**
 * Is called while the old view is still on screen.
 * @param {Route} from @param {Route} to @param {boolean} drawn Whether the old view had its data.
 */
export function leave(from, to, drawn) {
  if (drawn && !from.key) {
    places.set(viewOf(from), {address: href(from), scroll: scrollY, link: href(to), panel: document.activeElement?.closest('section')?.id ?? ''});
  }
  const place = places.get(viewOf(to));
  awaited = depth(to) < depth(from) && place?.address === href(to) ? place : undefined;
  openedFromOverview = !from.queue && from.search !== '';
  scrollTo(0, 0);
}

/** Is called whenever a view is drawn with its data. */
export function restore() {
  if (!awaited) return;
  const {scroll, link, panel} = awaited;
  awaited = undefined;
  scrollTo(0, scroll);
  // A key can be in two panels.
  const links = [...document.links].filter((a) => a.getAttribute('href') === link);
  (links.find((a) => a.closest('section')?.id === panel) ?? links[0])?.focus({preventScroll: true});
}

/** Returns a list's address, with the tab and the search that it was left with. @param {Partial<Route>} list */
export const lastAddress = (list) => places.get(viewOf(list))?.address ?? viewOf(list);

/** Returns the address of the list that a view was opened from. @param {Route} route */
export function above({queue, key}) {
  if (!queue) return '#/';
  return lastAddress(key && !openedFromOverview ? {queue} : {});
}
