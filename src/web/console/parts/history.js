// Many runs at a glance: as a strip of bars, and as a table.

import { h } from "../dom.js";
import { count, duration, objectName } from "../format.js";
import { href } from "../route.js";
import { isInUse } from "../steady.js";
import { changeWords } from "./cost.js";
import { badge, prose, statusIcon, when } from "./widgets.js";

const STRIP_LENGTH = 20;
/** By chore. Strips are most of the overview's elements, so one is drawn again only when it changes. */
const strips = new Map();

/** Oldest on the left. A bar's height is its duration, against the longest. */
export function strip(chore, recent) {
  const content = recent.map((run) => run.id + run.status).join();
  const isStale = strips.has(chore) ? strips.get(chore).content !== content && !isInUse(".strip") : true;
  if (isStale) strips.set(chore, { content, drawn: drawStrip(recent) });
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
  const changes = run.cost.writes > 0 && changeWords(run);
  if (run.error) return [changes && h("div", changes), h("div.ink.bad", prose(run.error.message))];
  if (run.denial) return h("span.ink.warn", "Denied: ", run.denial);
  if (changes && run.status !== "skipped") return changes;
  if (run.reason) return h("span.muted", prose(run.reason));
  if (run.status === "running") return h("span.muted", "Running…");
  if (run.event === "mutate" && run.changeCount) return "Changed the request";
  return h("span.muted", run.changeCount ? "Only its state" : "No changes");
}

/** `waiting` says what the table holds back, and `find` is the change to look for in a run that is opened. */
export function historyTable(runs, { withChore, waiting, find }) {
  const link = (run) => href(["runs", run.id], { find: run.cost.writes > 1 && run.changed[0]?.name === find && find });
  const row = (run) =>
    h(
      "tr",
      { key: run.id },
      h("td.started", h("a.row-link", { href: link(run) }, statusIcon(run.status), when(run.startedAt))),
      withChore && h("td.name", run.chore),
      h("td.cause", cause(run), run.attempt > 1 && h("span.muted", ` · attempt ${run.attempt}`)),
      h("td.outcome", run.dryRun && badge(run.status === "pending" ? "pending" : "dry run"), outcome(run)),
      h("td.took", ["succeeded", "failed"].includes(run.status) && duration(run.durationMs)),
    );
  const columns = [
    ["started", "Started"],
    withChore && ["name", "Chore"],
    ["cause", "Trigger"],
    ["outcome", ["Outcome", waiting && h("span.ink.info.waiting", waiting)]],
    ["took", "Took"],
  ];
  const head = h(
    "tr",
    columns.map((column) => column && h("th", { class: column[0], scope: "col" }, column[1])),
  );
  return h("table.runs", h("thead", head), h("tbody", runs.map(row)));
}
