// @ts-check
// Asks before an action, and says what came of it.

/** @import {App, Content, Refusal} from "../types.js" */
import { h, render } from "../dom.js";
import { capitalized } from "../format.js";
import { prose } from "./widgets.js";

const root = /** @type {HTMLElement} */ (document.getElementById("dialogs"));
/** Ends the open dialog as if it were dismissed. */
let dismiss = () => {};

export const closeDialog = () => dismiss();
addEventListener("hashchange", closeDialog);

/**
 * Resolves to the values of its fields if the person picks `action`, and else to null.
 * The focus starts on the first field, or else on the way out.
 * @param {{title: string, action?: string, isDangerous?: boolean, wayOut?: string}} words
 * @param {Content[]} content
 * @returns {Promise<Record<string, string> | null>}
 */
export function ask({ title, action, isDangerous, wayOut = action ? "Cancel" : "Close" }, ...content) {
  dismiss();
  return new Promise((resolve) => {
    const end = (/** @type {Record<string, string> | null} */ values) => {
      dismiss = () => {};
      root.querySelector("dialog")?.close();
      render(root);
      resolve(values);
    };
    dismiss = () => end(null);
    const onsubmit = (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
      event.preventDefault();
      end(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, String(value)])));
    };
    const buttons = h(
      "div.actions",
      h("button.button", { type: "button", autofocus: true, onclick: dismiss }, wayOut),
      action && h("button.button.primary", { class: isDangerous && "danger" }, action),
    );
    const form = h("form", { onsubmit }, h("h2", title), content, buttons);
    render(root, h("dialog", { "aria-label": title, oncancel: dismiss }, form));
    root.querySelector("dialog")?.showModal();
  });
}

/** Whether the daemon may have acted on a request that ended so. @param {Refusal} error */
export const isUncertain = ({ status }) => status === 0 || status >= 500;

/** @param {string} text */
export const sentence = (text) => h("p", prose(capitalized(text)));

/** @param {Refusal} error @param {Content} [advice] */
export function tellRefusal(error, advice) {
  const doubt = h(
    "p",
    "It may have been carried out all the same. ",
    advice ?? "See what the page says before you try again.",
  );
  const title = isUncertain(error) ? "No clear answer" : "Refused";
  return ask({ title }, sentence(error.message), isUncertain(error) && doubt);
}

/**
 * Shows `title` until the request has its answer, and then loads the page anew.
 * @template T
 * @param {App} app
 * @param {string} title
 * @param {Promise<T>} request
 * @returns {Promise<{answer?: T, error?: Refusal}>}
 */
export async function awaited(app, title, request) {
  ask({ title }, h("p.loading.inline", { role: "status" }, h("span.spinner"), "It goes on if you close this."));
  const closeOwn = dismiss;
  const outcome = await request.then(
    (answer) => ({ answer }),
    (error) => ({ error }),
  );
  if (dismiss === closeOwn) dismiss();
  app.reload();
  return outcome;
}
