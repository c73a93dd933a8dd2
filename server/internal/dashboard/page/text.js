// Numbers, times and enum values, in the words of the CLI.

const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

const graphemes = new Intl.Segmenter();

/** The codes that colour a terminal's text. A group of failures has a star where their numbers differ. */
const colours = /\x1b\[[\d;:*]*[mK]/g;
/** A region's flag, an Arabic number sign, or a joiner in an emoji or in a script that needs one. */
const ordinary = /\u{1f3f4}[\u{e0061}-\u{e007a}]{4,6}\u{e007f}|[\u0600-\u0605\u06dd]|(?<=(?![\0-\u052f])[\p{L}\p{M}\p{Emoji}])[\u200c\u200d]/u;
const invisible = new RegExp(`(${ordinary.source}|[\\n\\t])|[\\p{Cc}\\p{Cf}]`, 'gu');
const rightToLeft = /(?=\p{L})[\p{Script=Arabic}\p{Script=Hebrew}]/u, directionMark = /[\u200e\u200f\u061c]/;

/** Leaves colours out, and spells out what would be invisible, or would reorder the text around it. @param {string} text */
export const printable = (text) => text.replace(colours, '').replaceAll('\r\n', '\n').replace(invisible,
  (c, kept) => (kept || (directionMark.test(c) && rightToLeft.test(text)) ? c : `\\u{${c.codePointAt(0)?.toString(16)}}`));

/** Cuts the middle out of a long text, since keys and errors often differ only at their ends. @param {string} text */
export function abridged(text, most = 60) {
  const shown = printable(text);
  if (shown.length <= most) return shown;
  const parts = graphemes.segment(shown), half = most / 2;
  return `${shown.slice(0, parts.containing(half)?.index)}…${shown.slice(parts.containing(shown.length - half)?.index)}`;
}

/** Turns KEY_STATE_READY into "ready". @param {string} value */
export const word = (value) => value.slice(value.lastIndexOf('_') + 1).toLowerCase();

/** @param {string|number} [n] */
export const whole = (n = 0) => Number(n).toLocaleString('en');

/** @param {number} n */
export const short = (n) => compact.format(Math.round(n * 10) / 10);

/** @param {string|number} n @param {string} noun */
export const count = (n, noun) => `${whole(n)} ${noun}${Number(n) === 1 ? '' : 's'}`;

/** @param {string} text @param {string} detail */
export const qualified = (text, detail) => (detail ? `${text} (${detail})` : text);

/** @param {number} ms */
export function age(ms) {
  if (ms < 1) return '0s';
  if (ms < 1000) return `${Math.floor(ms)}ms`;
  const s = Math.floor(ms / 1000), m = Math.floor(s / 60), hours = Math.floor(m / 60);
  if (s < 120) return `${s}s`;
  if (m < 10) return `${m}m${s % 60 ? `${s % 60}s` : ''}`;
  if (hours < 3) return `${m}m`;
  return hours < 48 ? `${hours}h` : `${Math.floor(hours / 24)}d`;
}

/** Reads a duration such as "1.5s". @param {string} [duration] */
export const milliseconds = (duration) => parseFloat(duration ?? '0') * 1000;

/** Says all of a scope but its kind. @param {import('./api.js').Scope} s */
export const scopeDetails = (s) => [
  s.apiVersion, s.namespace && `in ${s.namespace}`, s.labelSelector && `labels ${s.labelSelector}`, s.fieldSelector && `fields ${s.fieldSelector}`,
  word(s.form) === 'metadata' && 'metadata only',
].filter(Boolean).join(', ');

/** Places a time before or after now. @param {string|undefined} time @param {string} now */
export function relative(time, now) {
  const ms = Date.parse(time ?? now) - Date.parse(now);
  return ms > 0 ? `in ${age(ms)}` : `${age(-ms)} ago`;
}

/** Adds the time itself, for matching against logs. @param {string|undefined} time @param {string} now */
export const moment = (time, now) => (time ? `${relative(time, now)} (${time.replace(/\.\d+/, '')})` : '');

/** @type {Record<string, string>} */
const limitFields = {
  LIMIT_RATE: 'rateLimit',
  LIMIT_IN_FLIGHT: 'maxInFlight',
  LIMIT_RETRY_RATE: 'retry.rateLimit',
  LIMIT_RETRY_IN_FLIGHT: 'retry.maxInFlight',
  LIMIT_GROUP_RATE: 'groups.rateLimit',
  LIMIT_GROUP_IN_FLIGHT: 'groups.maxInFlight',
};

/** @param {string[]} limits */
export const limitNames = (limits) => limits.map((limit) => limitFields[limit] ?? limit).join(' and ');

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith('.') ? '' : '.');

/** @param {string} name */
export const groupName = (name) => `“${abridged(name)}”`;

/** @param {import('./api.js').Cause} c */
export const describeCause = (c) => c.event + (c.object && ` of ${abridged(c.object)}`) + (c.resourceVersion && ` at version ${c.resourceVersion}`) +
  (c.watch && `, seen by the watch “${c.watch}”`);
