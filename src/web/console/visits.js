// @ts-check
// Lets Back and Forward return to a page as it was: its data, its place and its focus.

const REMEMBERED = 10;

/** @typedef {{page: unknown, top: number, link: HTMLAnchorElement | null}} Visit */

/** @type {Map<number, Visit>} */
const visits = new Map();
/** @type {Visit | null} */
let current = null;

history.scrollRestoration = "manual";
// By the time that the address has changed, the browser may have moved the focus.
document.addEventListener("focusin", ({ target }) => {
  if (current && target instanceof HTMLAnchorElement) current.link = target;
});

/**
 * Notes where the last page was left, and returns the visit to this entry of the history. A new one has no `page`.
 * @returns {Visit}
 */
export function arrive() {
  if (current) current.top = scrollY;
  const id = history.state?.visit ?? Math.random();
  history.replaceState({ visit: id }, "");
  current = visits.get(id) ?? { page: null, top: 0, link: null };
  visits.delete(id);
  visits.set(id, current);
  [...visits.keys()].slice(0, -REMEMBERED).forEach((old) => visits.delete(old));
  return current;
}

/** Call it once the page is drawn. @param {Visit} visit */
export function restorePlace({ top, link }) {
  const links = [...document.querySelectorAll("a")];
  const same = links.find((other) => other.href === link?.href && other.className === link.className);
  (same ?? document.querySelector("main"))?.focus({ preventScroll: true });
  scrollTo(0, top);
}

export const forgetVisits = () => visits.clear();
