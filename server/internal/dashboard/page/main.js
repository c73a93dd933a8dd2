// Polls the broker for the view in the address, and draws it.

import {outcome} from './actions.js';
import {asFailure, call, hasToken, setToken} from './api.js';
import {patch} from './dom.js';
import {loadKey} from './explain.js';
import {frame} from './frame.js';
import {followEnters, forgetEnters, onKey} from './keyboard.js';
import {loadOverview} from './overview.js';
import {empty} from './parts.js';
import {leave, restore} from './places.js';
import {guardClicks, noteMoves} from './pointer.js';
import {loadQueue} from './queue.js';
import {forgetReadings} from './readings.js';
import {current, href, viewOf} from './route.js';
import {record, recordGap} from './samples.js';
import {signIn} from './signin.js';
import {abridged} from './text.js';

/** @import {Act, Action, Notice} from './actions.js' */
/** @import {Failure, Listing} from './api.js' */
/** @import {Child} from './dom.js' */
/** @import {Route} from './route.js' */

/**
 * @typedef {{route: Route, act: Act, refresh: () => void, redraw: () => void, search: (text: string) => void}} Page What a view can use.
 * @typedef {{draw: (page: Page) => Child, standingSince?: number}} View standingSince is the time of its oldest keys, if polls do not renew them.
 * @typedef {(route: Route, listing: Promise<Listing>) => Promise<View>} Load Fetches a view's data.
 * @typedef {object} State
 * @property {Route} route
 * @property {number} fresh When the view's data came, or was first asked for.
 * @property {View} [view] Draws the last data that came.
 * @property {string} [loaded] The address that this data is for.
 * @property {Failure} [failure] Why the last poll failed.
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
/** Each view's latest notice. @type {Map<string, Notice>} */
const notices = new Map();
/** The actions that have no answer yet. @type {Set<string>} */
const underWay = new Set();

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
    const [view, , version] = await Promise.all([load(route, listing), listing, state.version ?? call('GetVersion').then((r) => r.version)]);
    if (mine !== turn) return;
    Object.assign(state, {view, loaded: href(route), version, failure: undefined, fresh: Date.now()});
  } catch (error) {
    if (mine !== turn) return;
    state.failure = asFailure(error);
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
  forgetReadings();
  notices.clear();
  record([], Date.now());
  state = {route: state.route, fresh: Date.now(), failure};
}

/** @param {string} token */
function switchTo(token) {
  forget(token);
  refresh();
  render();
}

/** @param {string} what @param {Action} action */
async function act(what, action) {
  const view = viewOf(state.route), name = `${view} ${what}`;
  if (underWay.has(name)) return;
  underWay.add(name);
  notify(view, {text: `Asking the broker to ${what}…`, kind: 'asking'});
  const notice = await outcome(what, action);
  underWay.delete(name);
  forgetReadings();
  refresh();
  notify(view, notice);
}

/** @param {string} view @param {Notice} [notice] None to dismiss the view's notice. */
function notify(view, notice) {
  if (notice) notices.set(view, notice);
  else notices.delete(view);
  if (notice?.kind === 'done' || notice?.kind === 'ignored') setTimeout(() => notices.get(view) === notice && notify(view), noticeLife);
  render();
}

/** A new search covers every state, so it leaves the tab. @param {string} text */
function search(text) {
  // The address is read afresh, since a keystroke can overtake the event that says it changed.
  history.replaceState(null, '', href({...current(), show: '', search: text}));
  navigate(typingPause);
}

function navigate(delay = 0) {
  const route = current();
  if (viewOf(route) !== viewOf(state.route)) {
    leave(state.route, route, state.view !== undefined);
    Object.assign(state, {view: undefined, loaded: undefined, failure: undefined, fresh: Date.now()});
  }
  state.route = route;
  forgetEnters();
  refresh(delay);
  render();
}

const upToDate = () => state.loaded === href(state.route);

function render() {
  const {route, view, failure} = state, here = viewOf(route);
  const content = failure?.status === 401
    ? signIn(failure, triedToken, switchTo)
    : view?.draw({route, act, refresh, redraw: render, search}) ?? (!failure && empty('Loading…'));
  const controls = {notice: notices.get(here), dismiss: () => notify(here), signOut: hasToken() ? () => switchTo('') : undefined};
  document.title = [abridged(route.key), route.queue, 'reconq'].filter(Boolean).join(' · ');
  noteMoves(() => patch(/** @type {HTMLElement} */ (document.getElementById('app')), frame(state, content, controls)));
  if (!upToDate()) return;
  restore();
  followEnters();
}

addEventListener('hashchange', () => navigate());
addEventListener('keydown', (event) => {
  onKey(event);
  if (upToDate()) followEnters();
});
guardClicks(() => notify(viewOf(state.route), {text: 'The page changed under the pointer just before that click, so nothing was done.', kind: 'ignored'}));
// A browser slows the timers of a tab that is hidden.
document.addEventListener('visibilitychange', () => !document.hidden && state.failure?.status !== 401 && refresh());
// Data goes stale without any event.
setInterval(render, 1000);
refresh();
render();
