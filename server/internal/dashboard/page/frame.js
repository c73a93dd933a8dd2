// What stands around every view: where we are, how fresh the data is, and how the last action ended.

import {h} from './dom.js';
import {shortcuts} from './keyboard.js';
import {button} from './parts.js';
import {href} from './route.js';
import {age, sentence} from './text.js';

/** @import {Child} from './dom.js' */
/** @import {State} from './main.js' */

const staleAfter = 7000;

/** @param {State} state @param {Child} view @param {{signOut?: () => void, dismiss: () => void}} controls */
export function frame(state, view, {signOut, dismiss}) {
  const {route: {queue, key}, failure, notice} = state;
  const old = Date.now() - state.fresh, unknown = failure?.status === 401;
  const problem = !unknown && (failure ? sentence(failure.message) : old > staleAfter && 'The broker is slow to answer.');
  return [
    h('div', {class: 'top'},
      h('header', {},
        h('nav', {'aria-label': 'Breadcrumbs'},
          h('a', {class: 'brand', href: href({})}, 'reconq'),
          queue && h('a', {href: href({queue})}, queue),
          key && h('span', {}, key)),
        !unknown && state.draw && h('span', {id: 'freshness', class: problem ? 'badge stopped' : 'badge active'}, problem ? 'stale' : 'live'),
        signOut && !unknown && button('Sign out', signOut)),
      problem && h('div', {id: 'banner'},
        h('b', {role: 'alert'}, problem),
        state.draw && ` What you see is ${age(Math.max(old, 1000))} old.`,
        ' The page keeps trying.')),
    h('main', {key: href({queue, key}), class: problem && 'stale'},
      state.manifestError && h('div', {class: 'concern'},
        'The broker refused the latest edit of its manifests, and keeps to those before it:', h('pre', {}, state.manifestError)),
      view),
    h('footer', {}, shortcuts, h('span', {}, state.version && `reconqd ${state.version}`)),
    h('div', {id: 'notice', role: 'status'},
      notice && h('div', {class: notice.failed ? 'panel refused' : 'panel'}, h('span', {}, notice.text), button('Dismiss', dismiss))),
  ];
}
