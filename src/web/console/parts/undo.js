// @ts-check
// What can be taken back and what can't, with the command for it. An undo takes the person's own kubeconfig.

/** @import {App, Content, ObjectRef, Query, Refusal} from "../types.js" */
import { get } from "../api.js";
import { h } from "../dom.js";
import { capitalized, objectName } from "../format.js";
import { folder } from "./fold.js";
import { card, choices, icon, nothing, prose, when } from "./widgets.js";

const FIRST_ITEMS = 10;
const SPANS = ["10m", "1h", "6h", "1d", "7d"].map((span) => [span, span]);

/** @typedef {{command: string, undoable: (ObjectRef & {deleted: boolean})[], beyondUndo: string[]}} Preview */

/** The clipboard is only for pages that came over TLS or from this machine, so the text is selected too. */
function copyButton(/** @type {string} */ command, /** @type {() => void} */ copied, /** @type {boolean} */ isCopied) {
  const onclick = (/** @type {Event & {currentTarget: HTMLElement}} */ event) => {
    getSelection()?.selectAllChildren(/** @type {Node} */ (event.currentTarget.previousSibling));
    navigator.clipboard?.writeText(command).then(copied, () => {});
  };
  return h("button.button.small", { onclick }, icon("copy"), isCopied ? "Copied" : "Copy");
}

/** @param {App} app */
function previewer(app) {
  const fold = folder(app.draw);
  /** @type {{query?: Query, preview?: Preview, error?: Refusal, at?: string, isCopied?: boolean}} */
  let state = {};

  /** @param {Query} query */
  async function look(query) {
    // What is shown stays while it is looked at again, and with it the keyboard's focus.
    if (state.query !== query) state = { query };
    app.draw();
    const outcome = await get(["undo"], query).then(
      (preview) => ({ preview }),
      (error) => ({ error }),
    );
    if (state.query === query) state = { query, at: new Date().toISOString(), ...outcome };
    app.draw();
  }

  /** @type {<T>(title: string, items: T[], show: (item: T) => Content) => Content} */
  const list = (title, items, show) =>
    items.length > 0 && [
      h("h3.list-head", `${title} (${items.length.toLocaleString("en")})`),
      fold(title, items, FIRST_ITEMS, "item", (some) =>
        h(
          "ul.plain",
          { key: title },
          some.map((item) => h("li", show(item))),
        ),
      ),
    ];

  function draw() {
    const { query, preview, error, at, isCopied } = state;
    if (!query) return null;
    if (!at) return h("div.loading.inline", { role: "status" }, h("span.spinner"), "Reading the journal…");
    const again = h(
      "p.padded.muted",
      "Looked at ",
      when(at),
      ". ",
      h("button.link", { onclick: () => look(query) }, "Look again"),
    );
    if (!preview) return [h("p.padded.ink.bad", prose(capitalized(error?.message ?? ""))), again];
    const { command, undoable, beyondUndo } = preview;
    const copied = () => {
      state.isCopied = true;
      app.draw();
    };
    const advice =
      "Pause or mend the chore first. The command uses your own kubeconfig, shows its plan, and asks. " +
      "This list is the journal's, so it stays after an undo. The command leaves alone what is back already.";
    return [
      undoable.length > 0
        ? [
            h("div.command", h("code", command), copyButton(command, copied, Boolean(isCopied))),
            h("p.padded.muted", advice),
          ]
        : nothing("The journal has nothing of this to take back."),
      list("Can be undone", undoable, (it) => [
        it.deleted ? "restore " : "revert ",
        h("code", `${it.resource} ${objectName(it)}`),
      ]),
      list("Can't be undone", beyondUndo, prose),
      again,
    ];
  }

  return { look, draw, query: () => state.query };
}

/** For one run that has ended. @param {App} app @param {string} run */
export function runUndo(app, run) {
  const panel = previewer(app);
  return {
    load: () => void (panel.query() ?? panel.look({ run })),
    draw: () => panel.query() && card("Undo", null, panel.draw()),
  };
}

/** For a chore's runs in a span that the person picks. @param {App} app @param {string} chore */
export function spanUndo(app, chore) {
  const panel = previewer(app);
  return () =>
    card(
      "Undo its changes of the last",
      choices("Span", SPANS, panel.query()?.since, (/** @type {string} */ since) => panel.look({ chore, since })),
      panel.draw() ?? nothing("Pick a span to see what can be taken back."),
    );
}
