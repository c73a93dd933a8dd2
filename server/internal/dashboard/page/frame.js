// What stands around every view: where we are, how fresh the data is, and how the last action ended.

import {h} from './dom.js';
import {shortcuts} from './keyboard.js';
import {button} from './parts.js';
import {lastAddress} from './places.js';
import {viewOf} from './route.js';
import {abridged, age, sentence} from './text.js';

/** @import {Notice} from './actions.js' */
/** @import {Child} from './dom.js' */
/** @import {State} from './main.js' */

const staleAfter = 7000;

/** @param {State} state @param {Child} view @param {{notice?: Notice, signOut?: () => void, dismiss: () => void}} controls */
export function frame(state, view, {notice, signOut, dismiss}) {
  const {route: {queue, key}, failure} = state;
  const old = Date.now() - state.fresh, unknown = failure?.status === 401;
  const problem = !unknown && (failure ? sentence(failure.message) : old > staleAfter && 'The broker is slow to answer.');
  return [
    h('div', {class: 'top'},
      h('header', {},
        h('nav', {'aria-label': 'Breadcrumbs'},
          h('a', {class: 'brand', href: queue ? lastAddress({}) : '#/'}, 'reconq'),
          queue && h('a', {href: key ? lastAddress({queue}) : viewOf({queue})}, queue),
          key && h('span', {}, abridged(key))),
        !unknown && state.view && freshness(Boolean(problem), state.view.standingSince),
        signOut && !unknown && button('Sign out', signOut)),
      problem && h('div', {id: 'banner'},
        h('b', {role: 'alert'}, problem),
        state.view && ` What you see is ${age(Math.max(old, 1000))} old.`,
        ' The page keeps trying.')),
    h('main', {key: viewOf({queue, key}), class: problem && 'stale'},
      state.manifestError && h('div', {class: 'concern'},
        'The broker refused the latest edit of its manifests, and keeps to those before it:', h('pre', {}, state.manifestError)),
      view),
    h('footer', {}, shortcuts, h('span', {}, state.version && `reconqd ${state.version}`)),
    h('div', {id: 'notice', role: 'status'},
      notice && h('div', {class: `panel ${notice.kind}`}, h('span', {}, notice.text), button('Dismiss', dismiss))),
  ];
}

/** @param {boolean} stale @param {number} [standingSince] */
function freshness(stale, standingSince) {
  const [tone, text] = stale ? ['stopped', 'stale']
    : standingSince ? ['absent', `keys ${age(Math.max(1000, Date.now() - standingSince))} old`] : ['active', 'live'];
  return h('span', {id: 'freshness', class: `badge ${tone}`}, text);
}
