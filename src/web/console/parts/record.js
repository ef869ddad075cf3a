// What one run did: its error, verdict, changes, result and logs.

import { h } from "../dom.js";
import { capitalized, clock, count, duration, place } from "../format.js";
import { href } from "../route.js";
import { waitingBanner } from "./approval.js";
import { changesReview } from "./changes.js";
import { listing } from "./code.js";
import { fieldDiff } from "./diff.js";
import { folder } from "./fold.js";
import { resultCard } from "./result.js";
import { badge, banner, card, nothing, prose, statusIcon } from "./widgets.js";

/** How many lines of a log show before the user asks for more. */
const FIRST_LOG_LINES = 200;

/** Draws a record's sections. It remembers what was unfolded, and redraws only when that or the record changes. */
export function recordDrawer(redraw, find = () => "") {
  let last = {};
  const drawAnew = () => {
    last.drawn = null;
    redraw();
  };
  const change = (text) => {
    last.find = text;
    drawAnew();
  };
  return (run) => {
    if (last.id !== run.id) last = { id: run.id, fold: folder(drawAnew), find: find() };
    if (last.run !== run || !last.drawn) {
      Object.assign(last, { run, drawn: sections(run, last.fold, { text: last.find, change }) });
    }
    return [run.status === "pending" && waitingBanner(run), last.drawn];
  };
}

/** The heading of a record that is shown in place, on the page that started the run. */
export const recordHeading = (run, ...actions) =>
  h(
    "header.record-head",
    { role: "status" },
    statusIcon(run.status),
    h("h2", `${run.dryRun ? "Plan" : "Run"} ${run.status}`),
    h("span.muted", duration(run.durationMs), run.dryRun && " · nothing was changed"),
    run.chore !== "adhoc" && h("span.muted", "· version ", h("code", run.version)),
    h(
      "div.actions",
      !run.survey &&
        h("a.button.small", { href: href(["runs", run.id]) }, run.status === "pending" ? "Review it" : "Open the run"),
      actions,
    ),
  );

function sections(run, fold, search) {
  const ended = run.status !== "running" && (run.status !== "skipped" || run.changes.length > 0);
  const skipped = run.changes.length ? "This plan waits no longer" : "This run was skipped";
  return [
    run.status === "skipped" && banner("warn", skipped, h("p", prose(capitalized(run.reason ?? "")))),
    run.survey ? surveyBanner(run.survey) : run.error && errorBanner(run.error),
    run.truncated && banner("warn", "This record was cut to size", h("p", "Some logs, diffs or results are missing.")),
    run.verdict && verdictCard(run.verdict, fold),
    ended && (run.changes.length > 0 || !run.verdict) && changesReview(run, fold, search),
    ended && run.result !== null && resultCard(run, fold),
    run.logs.length > 0 && logsCard(run.logs, fold),
  ];
}

function surveyBanner({ runs, failureCount, failures, objection }) {
  const title = `${capitalized(count(runs, "dry run"))}, of which ${failureCount.toLocaleString("en")} failed`;
  const item = ({ subject, error }) =>
    h("li", h("code", subject), " ", error.file && h("code.place", place(error)), prose(error.message));
  if (failureCount) return banner("bad", title, h("ul.problems", failures.map(item)));
  return banner(objection ? "warn" : "plan", title, objection && h("p", prose(capitalized(objection))));
}

function errorBanner(error) {
  const marks = [{ line: error.line, tone: "bad", text: "" }];
  const frame = (call) => h("li", "in ", h("code", call.function), ", called at ", h("code", place(call)));
  return banner(
    "bad",
    [error.kind === "Script" ? "Script error" : error.kind, error.file && ` at ${place(error)}`],
    h("p.message.scrolls", prose(error.message)),
    error.source && listing(error.source, "rhai", { label: "The failing line", marks, firstLine: error.line ?? 1 }),
    error.stack && h("ul.problems", error.stack.map(frame)),
  );
}

function verdictCard({ allowed, message, warnings = [], diff = [] }, fold) {
  return card(
    "Verdict",
    allowed ? badge("allowed", "good") : badge("denied", "warn"),
    message && h("p.padded", message),
    warnings.map((warning) => h("p.padded.ink.warn", "Warning: ", warning)),
    fieldDiff("verdict", diff, fold),
    !message && !warnings.length && !diff.length && nothing("The request passed unchanged."),
  );
}

function logsCard(logs, fold) {
  const field = ([key, value]) => h("span.field", h("span.muted", `${key}=`), JSON.stringify(value));
  const line = ({ time, level, message, fields = {} }) =>
    h(
      "li",
      { class: { warn: "warn", error: "bad" }[level] },
      h("time.muted", { datetime: time }, clock(time)),
      h("span.level", level),
      h(
        "span.message",
        message,
        Object.entries(fields).map((entry) => [" ", field(entry)]),
      ),
    );
  const show = (some) => h("ol.logs", some.map(line));
  return card("Logs", null, fold("logs", logs, FIRST_LOG_LINES, "line", show));
}
