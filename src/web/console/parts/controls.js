// @ts-check
// Buttons that act. One that is off says why in words on the page, since a tooltip reaches neither keyboard nor finger.

import { h } from "../dom.js";
import { icon, prose } from "./widgets.js";

/**
 * @typedef {object} Control
 * @property {string} text
 * @property {string} symbol
 * @property {() => void} onclick
 * @property {string | false | null} [off] Why it can't be used.
 * @property {string} [look] Its classes.
 * @property {boolean} [isExpanded]
 * @property {boolean} [isBusy]
 *
 * @typedef {(Control | false | null | undefined)[]} Controls
 */

const listed = new Intl.ListFormat("en");

/** @param {Controls} controls */
const present = (controls) => controls.filter((control) => !!control);

/** @param {Controls} controls */
export function buttons(controls) {
  const button = (/** @type {Control} */ { text, symbol, onclick, off, look, isExpanded, isBusy }) => {
    const state = { "aria-expanded": isExpanded?.toString(), "aria-disabled": isBusy && "true" };
    // Pause and Resume are one button, so that it keeps the focus.
    const key = symbol === "pause" || symbol === "resume" ? "pause" : symbol;
    return h("button.button", { key, class: look, disabled: Boolean(off), onclick, ...state }, icon(symbol), text);
  };
  return h("div.actions", present(controls).map(button));
}

/** @param {Controls} controls */
export function whyOff(controls) {
  const off = present(controls).filter((control) => control.off);
  return [...Map.groupBy(off, (control) => String(control.off))].map(([why, alike]) => {
    const subject = `${listed.format(alike.map((control) => control.text))} ${alike.length > 1 ? "are" : "is"} off: `;
    return h("p.off", icon("lock"), h("span", subject, prose(why)));
  });
}
