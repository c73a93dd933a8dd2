// Sorts failing keys into the groups of `reconq failures`: errors that differ only in numbers, or in
// the key's own name or namespace, are one group. A browser test compares the two.

/** @import {Key} from './api.js' */
/**
 * @typedef {[start: number, end: number]} Span
 * @typedef {{fixed: string, values: string[]}} Pattern The text around the values has a zero in the place of each.
 * @typedef {{byNumber: Pattern, byName: Pattern, namesDiffer: boolean, keys: Key[], failures: number}} FailureGroup
 *   It has two patterns, because a key's name may be in an error by chance.
 * @typedef {{groups: FailureGroup[], groupOf: (key: Key) => FailureGroup|undefined}} Grouping
 */

/** UUIDs, long hexadecimal ids, Go durations, and digits with the dots of a fraction or an address. */
const number = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\b0x[\da-f]+|\b[\da-f]{12,}\b|(?:\d+(?:\.\d+)?(?:[nuµm]?s|m|h))+\b|\d+(?:\.\d+)*/gi;

/** @param {Key} key */
function patterns({key, lastError}) {
  const text = lastError.replaceAll('\0', '\\x00').split(/\p{White_Space}+/u).filter(Boolean).join(' ');
  const numbers = [...text.matchAll(number)].map((match) => /** @type {Span} */ ([match.index, match.index + match[0].length]));
  const slash = key.indexOf('/'), names = slash < 0 ? [key] : [key, key.slice(0, slash), key.slice(slash + 1)];
  const all = [...numbers, ...names.flatMap((name) => wordSpans(text, name))].sort((a, b) => a[0] - b[0] || b[1] - a[1]);
  return {byNumber: cutAt(text, numbers), byName: cutAt(text, all)};
}

/** Finds where a name stands in a text, other than inside a longer word. @param {string} text @param {string} name */
function wordSpans(text, name) {
  /** @type {Span[]} */
  const spans = [];
  for (let start = text.indexOf(name); name && start >= 0; start = text.indexOf(name, start + name.length)) {
    const end = start + name.length, before = text.slice(Math.max(0, start - 2), start), after = text.slice(end, end + 2);
    if (!/[\p{L}\p{Nd}]$/u.test(before) && !/^[\p{L}\p{Nd}]/u.test(after)) spans.push([start, end]);
  }
  return spans;
}

/** Takes spans in the order of their starts, and joins those that overlap. @param {string} text @param {Span[]} spans @returns {Pattern} */
function cutAt(text, spans) {
  let fixed = '', done = 0;
  const values = [];
  for (const [start, end] of spans) {
    if (start >= done) {
      fixed += `${text.slice(done, start)}\0`;
      values.push(text.slice(start, end));
    } else {
      values[values.length - 1] += text.slice(done, end);
    }
    done = Math.max(done, end);
  }
  return {fixed: fixed + text.slice(done), values};
}

/** Turns the values in which another pattern differs into stars, if it is of the same kind. @param {Pattern} pattern @param {Pattern} other */
function cover(pattern, other) {
  if (pattern.fixed !== other.fixed) return false;
  pattern.values = pattern.values.map((value, i) => (value === other.values[i] ? value : '*'));
  return true;
}

/** @param {FailureGroup} group */
export function errorOf(group) {
  const {fixed, values} = group.namesDiffer ? group.byName : group.byNumber;
  return fixed.split('\0').map((part, i) => part + (values[i] ?? '')).join('');
}

/** @param {string} a @param {string} b */
const compare = (a, b) => Number(a > b) - Number(a < b);

/** The groups, and the keys in each, have the most failures first. @param {Key[]} keys @returns {Grouping} */
export function groupFailures(keys) {
  /** @type {Map<string, FailureGroup>} */
  const byPattern = new Map();
  /** @type {Map<string, {error: string, group: FailureGroup}>} */
  const byKey = new Map();
  /** @param {{byNumber: Pattern, byName: Pattern}} p */
  const find = (p) => byPattern.get(p.byNumber.fixed) ?? byPattern.get(p.byName.fixed);
  for (const key of keys) {
    const p = patterns(key), group = find(p) ?? {...p, namesDiffer: false, keys: [], failures: 0};
    byPattern.set(group.byNumber.fixed, group).set(group.byName.fixed, group);
    byKey.set(key.key, {error: key.lastError, group});
    if (!cover(group.byNumber, p.byNumber)) group.namesDiffer = true;
    cover(group.byName, p.byName);
    group.keys.push(key);
    group.failures += key.failures;
  }
  const groups = [...new Set(byPattern.values())];
  groups.sort((a, b) => b.failures - a.failures || b.keys.length - a.keys.length || compare(a.byName.fixed, b.byName.fixed));
  for (const group of groups) group.keys.sort((a, b) => b.failures - a.failures || compare(a.key, b.key));
  return {
    groups,
    // An error can fit two groups. A key whose error has not changed stays in the one that shows it.
    groupOf(key) {
      const known = byKey.get(key.key);
      return known?.error === key.lastError ? known.group : find(patterns(key));
    },
  };
}
