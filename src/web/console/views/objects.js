// @ts-check
// What happened to an object: the runs that changed it or were about it, those of removed chores included.

/** @import {App} from "../types.js" */
import { h } from "../dom.js";
import { runList } from "../parts/run-list.js";
import { empty, icon, prose } from "../parts/widgets.js";
import { href } from "../route.js";

const HISTORY_PAGE = 50;
/** A search reads all the stored records. */
const MAX_AGE_MS = 5000;

/** @param {App} app */
export function objectsView(app) {
  const list = runList(app, { pageSize: HISTORY_PAGE, withChore: true, maxAgeMs: MAX_AGE_MS });
  /** What is typed, and the search that the address had then. */
  let typed = { text: "", over: /** @type {string | undefined} */ (undefined) };

  async function load() {
    const search = app.query.q?.trim();
    if (search) await list.load({ search });
    return { search };
  }

  /** @param {{search: string | undefined}} data */
  function draw({ search }) {
    if (typed.over !== app.query.q) typed = { text: app.query.q ?? "", over: app.query.q };
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      location.assign(href(["objects"], { ...app.query, q: typed.text.trim(), limit: "" }));
    };
    const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => (typed.text = target.value);
    const box = {
      type: "search",
      value: typed.text,
      oninput,
      "aria-label": "Object",
      placeholder: "cart-7, or configmaps/shop/cart-7",
    };
    const advice = prose(
      "Give its whole name, alone or as `NAMESPACE/NAME`, `RESOURCE/NAME` or `RESOURCE/NAMESPACE/NAME`.",
    );
    return [
      h(
        "header.page-head",
        h(
          "div",
          h("h1", "What happened to an object?"),
          h("p.muted", "The runs that changed it or were about it, newest first."),
        ),
      ),
      h(
        "form.find",
        { role: "search", onsubmit },
        h("label.search", icon("search"), h("input", box)),
        h("button.button.primary", "Search"),
      ),
      h(
        "section.card",
        search
          ? [
              h("header.card-head", list.filters()),
              list.draw(`No run has changed “${search}”, or been about it. A search needs the whole name.`),
            ]
          : empty("search", "Search by name", advice),
      ),
    ];
  }

  return { title: "Objects", filtersOnServer: true, load, draw };
}
