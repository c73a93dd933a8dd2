// A queue's depth, rate and wait, as lines over time.

import {h} from './dom.js';
import {longestSpan, samplesOf} from './samples.js';
import {age, short} from './text.js';

/** @import {Measure, Sample} from './samples.js' */
/** @typedef {{title: string, lines: Measure[], format: (n: number) => string, least: number}} Chart */

const width = 600, height = 100, shortestSpan = 30_000;

/** @type {Chart[]} */
const kinds = [
  {title: 'Depth', lines: ['ready', 'waiting', 'parked'], format: short, least: 5},
  {title: 'Rate', lines: ['events', 'succeeded', 'failed'], format: (n) => `${short(n)}/s`, least: 1},
  {title: 'Wait', lines: ['wait'], format: age, least: 1000},
];

/** @param {string} queue */
export const charts = (queue) => h('div', {class: 'charts'}, kinds.map((kind) => chart(kind, samplesOf(queue))));

/** @param {Chart} kind @param {Sample[]} samples */
function chart({title, lines, format, least}, samples) {
  const last = samples.at(-1), end = last?.time ?? 0;
  const span = Math.min(longestSpan, Math.max(shortestSpan, end - (samples[0]?.time ?? end)));
  const top = roundUp(Math.max(least, ...samples.flatMap((s) => lines.map((line) => s[line] ?? 0))));
  // A line that never left zero is not drawn, so that red always means something.
  const moved = lines.filter((line) => samples.some((s) => s[line]));

  /** @param {Measure} line */
  const path = (line) => samples.map((s, i) => {
    const value = s[line];
    if (value === undefined) return '';
    const point = `${(width * (1 - (end - s.time) / span)).toFixed(1)} ${(height * (1 - value / top)).toFixed(1)}`;
    return samples[i - 1]?.[line] === undefined ? `M${point}h0` : `L${point}`;
  }).join('');

  /** @param {Measure} line */
  const legend = (line) => {
    const value = last?.[line];
    return h('span', {class: `legend ${line}`}, h('b', {class: !moved.includes(line) && 'quiet'}, value === undefined ? '–' : format(value)), ' ', line === 'wait' ? 'oldest ready key' : line);
  };

  return h('figure', {class: 'chart'},
    h('figcaption', {}, h('span', {class: 'label'}, title), lines.map(legend)),
    h('svg', {viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title} over the last ${age(span)}`},
      moved.map((line) => h('path', {key: line, class: line, d: path(line)}))),
    h('div', {class: 'axis'}, h('span', {}, `last ${age(span)}`), h('span', {}, `0 to ${format(top)}`)));
}

/** Returns the next of 1, 2, 5, 10, 20 and so on, so that a scale seldom changes. @param {number} n */
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * ([1, 2, 5].find((step) => unit * step >= n) ?? 10);
}
