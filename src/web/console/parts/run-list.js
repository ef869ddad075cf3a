// @ts-check
// A list of runs with its filters. It holds still while a person points at it, and says where its history ends.

/** @import {App, Horizon, Query, RunSummary} from "../types.js" */
import { get } from "../api.js";
import { cache } from "../cache.js";
import { h } from "../dom.js";
import { absolute, capitalized, count } from "../format.js";
import { setQuery } from "../route.js";
import { isInUse } from "../steady.js";
import { historyTable } from "./history.js";
import { choices, nothing, prose } from "./widgets.js";

const STATUSES = ["succeeded", "failed", "skipped", "running", "pending"];

/** @typedef {{key: string, runs: RunSummary[], horizon: Horizon, hasMore: boolean, newer: number}} Shown */

/** @param {string} name @param {string} label @param {Query} query */
function toggle(name, label, query) {
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) =>
    setQuery({ [name]: target.checked ? "hide" : "" });
  return h("label.toggle", h("input", { type: "checkbox", checked: query[name] === "hide", onchange }), label);
}

/** @param {Horizon} horizon @param {boolean} isNarrow Whether the list is of one chore or one object. */
function ending({ completeSince, storedSince, problem }, isNarrow) {
  const stored =
    storedSince && Date.parse(storedSince) < Date.parse(completeSince)
      ? `Stored runs that changed something go back to ${absolute(storedSince)} at most.`
      : !isNarrow && "For older runs that changed something, pick a chore or search for an object.";
  return h(
    "p.nothing.ending",
    `The history ends here. It has every run since ${absolute(completeSince)}, and only some from before. `,
    stored,
    problem && h("span.ink.warn", " Stored runs may be missing: ", prose(problem)),
  );
}

/**
 * @param {App} app
 * @param {{pageSize: number, withChore: boolean, maxAgeMs?: number}} options
 */
export function runList(app, { pageSize, withChore, maxAgeMs = 0 }) {
  const remembered = cache(maxAgeMs);
  /** @type {Shown | null} */
  let shown = null;
  /** @type {string | null} */
  let failure = null;
  /** @type {Query} */
  let subject = {};
  const limit = () => (Number.parseInt(app.query.limit ?? "") > 0 ? Number.parseInt(app.query.limit ?? "") : pageSize);
  const status = () => STATUSES.find((known) => known === app.query.status);

  /** A list that can't be had leaves the rest of its page usable. @param {Query} about Its `chore` or `search`. */
  async function load(about) {
    const [idle, plans] = [app.query.idle, app.query.plans].map((value) => value === "hide" && "false");
    const [most, query] = [limit(), { ...about, status: status(), idle, plans, limit: limit() + 1, summary: true }];
    const key = JSON.stringify(query);
    subject = about;
    try {
      const { items, horizon } = await remembered(key, () => get(["runs"], query));
      if (subject !== about) return;
      /** @type {RunSummary[]} */
      const runs = items.slice(0, most);
      const held = shown?.key === key && isInUse(".runs tbody") ? shown.runs : runs;
      const kept = held.map((run) => runs.find((latest) => latest.id === run.id) ?? run);
      const newer = runs.filter((run) => !kept.includes(run)).length;
      [shown, failure] = [{ key, runs: kept, horizon, hasMore: items.length > most, newer }, null];
    } catch (error) {
      if (subject !== about) return;
      [shown, failure] = [shown?.key === key ? shown : null, /** @type {Error} */ (error).message];
    }
  }

  function filters() {
    const options = [["", "All"], ...STATUSES.map((known) => [known, capitalized(known)])];
    return [
      choices("Status", options, status(), (/** @type {string} */ chosen) => setQuery({ status: chosen, limit: "" })),
      h("div.toggles", toggle("idle", "Hide idle runs", app.query), toggle("plans", "Hide plans", app.query)),
    ];
  }

  /** @param {string} none What to say if there is no run and no filter. */
  function draw(none) {
    const asked = app.query.status;
    const remarks = [
      asked &&
        !status() &&
        h(
          "p.padded.ink.warn",
          { role: "status" },
          `There is no status “${asked}”, so all runs are shown. Pick one above.`,
        ),
      failure &&
        h(
          "p.padded.ink.bad",
          { role: "alert" },
          shown ? "This list is out of date: " : "The runs can't be listed: ",
          prose(failure),
        ),
    ];
    if (!shown) return remarks;
    const { runs, horizon, hasMore, newer } = shown;
    const isFiltered = app.query.idle || app.query.plans;
    const empty = status()
      ? `No ${status()} runs in the history.`
      : isFiltered
        ? "No runs but those that are hidden."
        : none;
    const waiting = newer > 0 && `Held still: ${count(newer, "newer run")} to come`;
    const older = () => setQuery({ limit: limit() + 2 * pageSize });
    return [
      remarks,
      runs.length
        ? historyTable(runs, { withChore, waiting, find: subject.search?.split("/").at(-1) })
        : nothing(empty),
      hasMore
        ? h("button.more", { onclick: older }, "Show older runs")
        : ending(horizon, Boolean(subject.chore || subject.search)),
    ];
  }

  return { load, filters, draw, runs: () => shown?.runs };
}
