// The history of all chores.

import { get } from "../api.js";
import { h } from "../dom.js";
import { historyTable, loadHistory, statusFilter } from "../parts/history.js";
import { setQuery } from "../route.js";

const HISTORY_PAGE = 50;

export function runsView(app) {
  let names;

  async function load() {
    names ??= (await get(["chores"])).items.map((chore) => chore.name);
    return loadHistory(app.query, HISTORY_PAGE);
  }

  function draw(history) {
    const { chore = "", status } = app.query;
    const known = new Set([...names, ...history.runs.map((run) => run.chore), chore].filter(Boolean).sort());
    const picker = h(
      "select",
      { "aria-label": "Chore", value: chore, onchange: (event) => setQuery({ chore: event.target.value, limit: "" }) },
      h("option", { value: "", key: "all chores" }, "All chores"),
      [...known].map((name) => h("option", { key: name, value: name }, name)),
    );
    return [
      h("header.page-head", h("div", h("h1", "Runs"), h("p.muted", "The latest runs of every chore, newest first."))),
      h(
        "section.card",
        h("header.card-head", statusFilter(status), picker),
        historyTable(history, { withChore: true, status }),
      ),
    ];
  }

  return { title: "Runs", filtersOnServer: true, load, draw };
}
