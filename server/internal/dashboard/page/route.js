// What is on screen is all in the address, so that it can be shared.

/** @typedef {{queue: string, key: string, show: string, search: string}} Route */

/** @returns {Route} */
export function current() {
  const [, queue = '', key = '', query] = /^#\/(?:queues\/([^/?]+)(?:\/keys\/([^?]+))?\/?)?(?:\?(.*))?$/.exec(location.hash) ?? [];
  const params = new URLSearchParams(query);
  return {queue: decode(queue), key: decode(key), show: params.get('show') ?? '', search: params.get('search') ?? ''};
}

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // It was typed by hand, with a bare "%".
  }
}

/** @param {Partial<Route>} route */
export function href({queue, key, show, search}) {
  const path = queue ? `#/queues/${encodeURIComponent(queue)}` : '#/';
  if (key) return `${path}/keys/${encodeURIComponent(key).replaceAll('%2F', '/')}`;
  const query = new URLSearchParams({...(show && {show}), ...(search && {search})}).toString();
  return query ? `${path}?${query}` : path;
}

/** Names a view, whatever its tab and search. @param {Partial<Route>} route */
export const viewOf = ({queue, key}) => href({queue, key});
