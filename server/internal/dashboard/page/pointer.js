// Keeps a click from landing on a button that it was not meant for.

/** About how long it takes to see a change, and to stop a click that is under way, in milliseconds. */
const reactionTime = 600;
const controls = 'a, button';

/** Where controls were until a moment ago, in the coordinates of the page. @type {{control: Element, box: DOMRect, time: number}[]} */
let vacated = [];

/** @param {Element} control @param {DOMRect} box Where it was in the window. */
export function vacate(control, box) {
  vacated.push({control, box: new DOMRect(box.x + scrollX, box.y + scrollY, box.width, box.height), time: performance.now()});
}

/** Changes the page, and notes the controls that this moves or removes. @param {() => void} change */
export function noteMoves(change) {
  const before = [...document.querySelectorAll(controls)].map((control) => ({control, box: control.getBoundingClientRect()}));
  change();
  vacated = vacated.filter(({time}) => performance.now() - time < reactionTime);
  for (const {control, box} of before) {
    const {x, y} = control.getBoundingClientRect();
    if (x !== box.x || y !== box.y) vacate(control, box);
  }
}

/**
 * Ignores the second click of a double click, and a click on a button that has just taken another control's place.
 * @param {() => void} onIgnored Is told of the latter, since the operator expects something to happen.
 */
export function guardClicks(onIgnored) {
  addEventListener('click', (event) => {
    const target = event.target instanceof Element && event.target.closest(controls), {pageX: x, pageY: y, detail: clicks} = event;
    // A click that comes from the keyboard has a count of zero.
    if (!target || clicks === 0) return;
    const displaced = target.tagName === 'BUTTON' && vacated.some(({control, box, time}) =>
      control !== target && event.timeStamp - time < reactionTime && x >= box.left && x <= box.right && y >= box.top && y <= box.bottom);
    if (clicks === 1 && !displaced) return;
    event.preventDefault();
    event.stopPropagation();
    if (clicks === 1) onIgnored();
  }, {capture: true});
}
