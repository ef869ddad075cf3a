// Many runs at a glance: as a strip of bars, and as a table with filters.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, objectName } from "../format.js";
import { href, setQuery } from "../route.js";
import { badge, choices, nothing, prose, statusIcon, when } from "./widgets.js";

const STRIP_LENGTH = 20;
/** By chore. Strips are most of the overview's elements, so one is drawn again only when it changes. */
const strips = new Map();
const STATUSES = [
  ["", "All"],
  ["succeeded", "Succeeded"],
  ["failed", "Failed"],
  ["skipped", "Skipped"],
  ["running", "Running"],
  ["pending", "Pending"],
];

/** Oldest on the left. A bar's height is its duration, against the longest. */
export function strip(chore, recent) {
  const content = recent.map((run) => run.id + run.status).join();
  if (strips.get(chore)?.content !== content) strips.set(chore, { content, drawn: drawStrip(recent) });
  return strips.get(chore).drawn;
}

function drawStrip(recent) {
  const longest = Math.max(10, ...recent.map((run) => run.durationMs));
  const bars = recent.toReversed().map((run) =>
    h("a", {
      key: run.id,
      class: `${run.status} height-${Math.round(5 * Math.sqrt(run.durationMs / longest))}`,
      href: href(["runs", run.id]),
      title: `${run.status}, ${duration(run.durationMs)}`,
      tabindex: -1,
    }),
  );
  const failed = recent.filter((run) => run.status === "failed").length;
  const unused = Array.from({ length: Math.max(0, STRIP_LENGTH - bars.length) }, () => h("span"));
  return h(
    "div.strip",
    { role: "img", "aria-label": `${count(recent.length, "recent run")}, ${failed} failed` },
    unused,
    bars,
  );
}

/** Who or what started a run, in a few words. */
export function cause(run) {
  if (run.object) return [h("span.event", run.event), " ", objectName(run.object)];
  return [h("span.event", run.event), run.caller && ` by ${run.caller}`];
}

function outcome(run) {
  if (run.error) return h("span.ink.bad", prose(run.error.message));
  if (run.denial) return h("span.ink.warn", "Denied: ", run.denial);
  if (run.reason) return h("span.muted", prose(run.reason));
  if (run.status === "running") return h("span.muted", "Running…");
  if (!run.changeCount) return h("span.muted", "No changes");
  return count(run.changeCount, run.dryRun ? "planned change" : "change");
}

/** The runs that the address's filters select. `pageSize` more are fetched each time that the user asks. */
export async function loadHistory({ chore, status, limit }, pageSize) {
  const shown = Number.parseInt(limit) > 0 ? Number.parseInt(limit) : pageSize;
  const { items } = await get(["runs"], { chore, status, limit: shown + 1, summary: true });
  return { runs: items.slice(0, shown), nextLimit: items.length > shown && shown + 2 * pageSize };
}

export const statusFilter = (chosen) =>
  choices("Status", STATUSES, chosen, (status) => setQuery({ status, limit: "" }));

export function historyTable({ runs, nextLimit }, { withChore, status }) {
  if (!runs.length) return nothing(status ? `No ${status} runs in the history.` : "No runs yet.");
  const row = (run) =>
    h(
      "tr",
      { key: run.id },
      h("td.started", h("a.row-link", { href: href(["runs", run.id]) }, statusIcon(run.status), when(run.startedAt))),
      withChore && h("td.name", run.chore),
      h("td.cause", cause(run), run.attempt > 1 && h("span.muted", ` · attempt ${run.attempt}`)),
      h("td.outcome", run.dryRun && badge("dry run"), outcome(run)),
      h("td.took", ["succeeded", "failed"].includes(run.status) && duration(run.durationMs)),
    );
  const columns = [
    ["started", "Started"],
    withChore && ["name", "Chore"],
    ["cause", "Trigger"],
    ["outcome", "Outcome"],
    ["took", "Took"],
  ];
  const head = h(
    "tr",
    columns.map((column) => column && h("th", { class: column[0], scope: "col" }, column[1])),
  );
  return [
    h("table.runs", h("thead", head), h("tbody", runs.map(row))),
    nextLimit && h("button.more", { onclick: () => setQuery({ limit: nextLimit }) }, "Show older runs"),
  ];
}
