// @ts-check
// Keeps what a person points at from moving away before they click.

/** A pointer that has not moved for this long is only lying there. */
const POINTING_MS = 10_000;

let movedAt = -Infinity;
document.addEventListener("pointermove", () => (movedAt = performance.now()));

const isPointing = () => performance.now() - movedAt < POINTING_MS;

/** Whether the pointer or the focus is in such an element. @param {string} selector */
export const isInUse = (selector) =>
  document.querySelector(`${selector}:is(:focus-within${isPointing() ? ", :hover" : ""})`) !== null;

/** Redraws, and scrolls by as much as that has moved the row under the pointer. @param {() => void} redraw */
export function keepingPlace(redraw) {
  const row = isPointing() ? document.querySelector("main :is(tr, li):hover") : null;
  const top = row?.getBoundingClientRect().top ?? 0;
  redraw();
  if (row?.isConnected) scrollBy(0, row.getBoundingClientRect().top - top);
}
