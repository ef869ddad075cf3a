// @ts-check
// Shows a long list a part at a time, so that no record makes the page tall or slow.

/** @import {Content} from "../types.js" */
import { h } from "../dom.js";
import { count } from "../format.js";

/** Each press adds this many times the first part. */
const GROWTH = 5;
const MAX_LINE_CHARS = 2000;

/** @typedef {<T>(name: string, items: T[], first: number, noun: string, show: (some: T[]) => Content) => Content} Fold */

/**
 * @param {() => void} redraw
 * @returns {Fold} It remembers by `name` how much has been unfolded.
 */
export function folder(redraw) {
  /** @type {Map<string, number>} */
  const shown = new Map();
  return (name, items, first, noun, show) => {
    const length = shown.get(name) ?? first;
    if (items.length <= length) return show(items);
    const [left, step] = [items.length - length, GROWTH * first];
    const onclick = () => {
      shown.set(name, length + step);
      redraw();
    };
    const label =
      left <= step ? `Show the other ${count(left, noun)}` : `Show ${step} more of the other ${count(left, noun)}`;
    return [show(items.slice(0, length)), h("button.more", { key: name, onclick }, label)];
  };
}

/** @param {string} line */
export const clipped = (line) =>
  line.length > MAX_LINE_CHARS
    ? `${line.slice(0, MAX_LINE_CHARS)}… (${count(line.length - MAX_LINE_CHARS, "more character")})`
    : line;
