// Views describe elements, and patch changes only what differs, so that a poll keeps
// focus, scroll, selection and typed text. A string only ever becomes a text node or
// an attribute's value.

import {printable} from './text.js';

/**
 * @typedef {Record<string, string|number|boolean|undefined|((event: any) => unknown)>} Props
 *   Attributes, and handlers such as onclick. `key` tells an element from its siblings.
 * @typedef {{tag: string, props: Props, children: Child[]}} Tag
 * @typedef {Tag|string|number|false|undefined|Children} Child
 * @typedef {Child[]} Children
 */

const svgTags = new Set(['svg', 'path']);

/** @type {WeakMap<Node, {id: string, props: Props}>} */
const drawn = new WeakMap();

/** @param {string} tag @param {Props} [props] @param {...Child} children @returns {Tag} */
export const h = (tag, props = {}, ...children) => ({tag, props, children});

/** @param {Element} parent @param {...Child} children */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, children);
  // An element loses focus when it is moved among its siblings.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus({preventScroll: true});
}

/**
 * A child without a key is known by its place, which an absent sibling does not shift.
 * @param {Child} child @param {string} place @returns {{id: string, child: Tag|string}[]}
 */
function identify(child, place) {
  if (Array.isArray(child)) return child.flatMap((c, i) => identify(c, `${place}.${i}`));
  if (child === false || child === undefined || child === '') return [];
  if (typeof child !== 'object') return [{id: place, child: printable(String(child))}];
  return [{id: child.props.key === undefined ? `${child.tag}@${place}` : `${child.tag}=${child.props.key}`, child}];
}

/** @param {Element} parent @param {Child[]} children */
function patchChildren(parent, children) {
  const wanted = new Map(identify(children, '').map(({id, child}) => [id, child]));
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const id = drawn.get(node)?.id;
    if (id !== undefined && wanted.has(id)) kept.set(id, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    const node = kept.get(id) ?? create(child);
    if (typeof child !== 'string') patchElement(/** @type {Element} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
    drawn.set(node, {id, props: typeof child === 'string' ? {} : child.props});
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Tag|string} child */
function create(child) {
  if (typeof child === 'string') return document.createTextNode('');
  return svgTags.has(child.tag) ? document.createElementNS('http://www.w3.org/2000/svg', child.tag) : document.createElement(child.tag);
}

/** @param {Element} element @param {Tag} tag */
function patchElement(element, {props, children}) {
  const old = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({...old, ...props})) {
    const value = props[name];
    if (name === 'key' || value === old[name]) continue;
    if (name.startsWith('on') || name === 'value') Reflect.set(element, name, value);
    else if (value === false || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? '' : String(value));
  }
  patchChildren(element, children);
}
