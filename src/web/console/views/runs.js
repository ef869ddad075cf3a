// The history of all chores.

import { get } from "../api.js";
import { cache } from "../cache.js";
import { h } from "../dom.js";
import { runList } from "../parts/run-list.js";
import { setQuery } from "../route.js";

const HISTORY_PAGE = 50;
const NAMES_AGE_MS = 10_000;

export function runsView(app) {
  const [list, remembered] = [runList(app, { pageSize: HISTORY_PAGE, withChore: true }), cache(NAMES_AGE_MS)];

  async function load() {
    const [chores] = await Promise.all([
      remembered(null, () => get(["chores"])),
      list.load({ chore: app.query.chore }),
    ]);
    return chores.items.map((chore) => chore.name);
  }

  function draw(names) {
    const { chore = "" } = app.query;
    const known = new Set([...names, ...(list.runs() ?? []).map((run) => run.chore), chore].filter(Boolean).sort());
    const picker = h(
      "select",
      { "aria-label": "Chore", value: chore, onchange: (event) => setQuery({ chore: event.target.value, limit: "" }) },
      h("option", { value: "", key: "all chores" }, "All chores"),
      [...known].map((name) => h("option", { key: name, value: name }, name)),
    );
    const isUnknown = chore && chore !== "adhoc" && !names.includes(chore);
    const unknown = `There is no chore “${chore}”. Any runs below are from before it was removed.`;
    return [
      h("header.page-head", h("div", h("h1", "Runs"), h("p.muted", "The latest runs of every chore, newest first."))),
      h(
        "section.card",
        h("header.card-head", list.filters(), picker),
        isUnknown && h("p.padded.ink.warn", { role: "status" }, unknown),
        list.draw(isUnknown ? "It has no runs. Pick a chore above." : "No runs yet."),
      ),
    ];
  }

  return { title: "Runs", filtersOnServer: true, load, draw };
}
