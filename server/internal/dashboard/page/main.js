// Polls the broker for the view in the address, and draws it.

import {call, Failure, hasToken, setToken} from './api.js';
import {patch} from './dom.js';
import {loadKey} from './explain.js';
import {frame} from './frame.js';
import {record, recordGap} from './history.js';
import {onKey} from './keyboard.js';
import {forgetKeys} from './keys.js';
import {loadOverview} from './overview.js';
import {empty} from './parts.js';
import {loadQueue} from './queue.js';
import {current, href} from './route.js';
import {signIn} from './signin.js';

/** @import {Act} from './actions.js' */
/** @import {Listing} from './api.js' */
/** @import {Child} from './dom.js' */
/** @import {Route} from './route.js' */

/**
 * @typedef {{route: Route, act: Act, refresh: () => void, search: (text: string) => void}} Page What a view can use.
 * @typedef {(page: Page) => Child} Draw
 * @typedef {(route: Route, listing: Promise<Listing>) => Promise<Draw>} Load Fetches a view's data.
 * @typedef {object} State
 * @property {Route} route
 * @property {number} fresh When the view's data came, or was first asked for.
 * @property {Draw} [draw] Draws the last data that came.
 * @property {Failure} [failure] Why the last poll failed.
 * @property {{text: string, failed: boolean}} [notice] How the last action ended.
 * @property {string} [manifestError]
 * @property {string} [version]
 */

const pollInterval = 2000, typingPause = 200, noticeLife = 8000;

/** @type {State} */
let state = {route: current(), fresh: Date.now()};
let timer = 0;
/** Counts the polls, so that one that was overtaken is ignored. */
let turn = 0;
let triedToken = false;

function refresh(delay = 0) {
  clearTimeout(timer);
  timer = setTimeout(poll, delay, ++turn);
}

/** @param {number} mine */
async function poll(mine) {
  const {route} = state;
  const load = route.key ? loadKey : route.queue ? loadQueue : loadOverview;
  // Every view lists the queues, so that the charts go on while another view is shown.
  const listing = call('ListQueues').then((listed) => {
    if (mine === turn) {
      record(listed.queues, Date.now());
      state.manifestError = listed.manifestError;
    }
    return listed;
  }, (error) => {
    recordGap(Date.now());
    throw error;
  });
  try {
    const [draw, , version] = await Promise.all([load(route, listing), listing, state.version ?? call('GetVersion').then((r) => r.version)]);
    if (mine !== turn) return;
    Object.assign(state, {draw, version, failure: undefined, fresh: Date.now()});
  } catch (error) {
    if (mine !== turn) return;
    state.failure = error instanceof Failure ? error : new Failure(String(error), 0);
    state.version = undefined; // The broker that comes back may be another.
    if (state.failure.status === 401) {
      triedToken = hasToken();
      forget('', state.failure);
      return render();
    }
  }
  refresh(pollInterval);
  render();
}

/** Takes a new token, and forgets all that the last one showed. @param {string} token @param {Failure} [failure] */
function forget(token, failure) {
  turn++;
  setToken(token);
  forgetKeys();
  record([], Date.now());
  state = {route: state.route, fresh: Date.now(), failure};
}

/** @param {string} token */
function switchTo(token) {
  forget(token);
  refresh();
  render();
}

/** @param {string} what @param {() => Promise<string>} action */
async function act(what, action) {
  const notice = await action().then(
    (text) => ({text, failed: false}),
    (error) => ({text: error.status ? `Could not ${what}: ${error.message}.` : `No answer came when asked to ${what}. It may have happened.`, failed: true}));
  forgetKeys();
  state.notice = notice;
  if (!notice.failed) setTimeout(() => state.notice === notice && dismiss(), noticeLife);
  refresh();
  render();
}

function dismiss() {
  state.notice = undefined;
  render();
}

/** @param {string} text */
function search(text) {
  // The address is read afresh, since a keystroke can overtake the event that says it changed.
  state.route = {...current(), search: text};
  history.replaceState(null, '', href(state.route));
  refresh(typingPause);
  render();
}

function render() {
  const {route, draw, failure} = state;
  const view = failure?.status === 401 ? signIn(failure, triedToken, switchTo) : draw?.({route, act, refresh, search}) ?? (!failure && empty('Loading…'));
  document.title = [route.key, route.queue, 'reconq'].filter(Boolean).join(' · ');
  patch(/** @type {HTMLElement} */ (document.getElementById('app')), frame(state, view, {dismiss, signOut: hasToken() ? () => switchTo('') : undefined}));
}

addEventListener('hashchange', () => {
  const route = current();
  if (route.queue !== state.route.queue || route.key !== state.route.key) {
    Object.assign(state, {draw: undefined, failure: undefined, fresh: Date.now()});
    scrollTo(0, 0);
  }
  state.route = route;
  refresh();
  render();
});
addEventListener('keydown', onKey);
// A browser slows the timers of a tab that is hidden.
document.addEventListener('visibilitychange', () => !document.hidden && state.failure?.status !== 401 && refresh());
// Data goes stale without any event.
setInterval(render, 1000);
refresh();
render();
