// What one run did: its error, verdict, changes, result and logs.

import { h } from "../dom.js";
import { capitalized, clock, count, duration, objectName, place, yamlLines } from "../format.js";
import { href } from "../route.js";
import { listing, snippet } from "./code.js";
import { badge, banner, card, nothing, prose, statusIcon } from "./widgets.js";

const VERB_TONES = { create: "good", delete: "bad", evict: "bad", remove: "bad", DELETE: "bad" };
/** How many changes, and lines of a diff, result or log, show before the user asks for more. */
const FOLD = { changes: 50, diff: 60, result: 200, logs: 200 };

/** Draws a record's sections. It remembers what was unfolded, and redraws only when that or the record changes. */
export function recordDrawer(redraw) {
  let last = {};
  return (run) => {
    if (last.id !== run.id) last = { id: run.id, unfolded: new Set() };
    const fold = (name, items, limit, noun, show) => {
      if (items.length <= limit || last.unfolded.has(name)) return show(items);
      const onclick = () => {
        last.unfolded.add(name);
        last.drawn = null;
        redraw();
      };
      return [show(items.slice(0, limit)), h("button.more", { onclick }, `Show all ${count(items.length, noun)}`)];
    };
    if (last.run !== run || !last.drawn) Object.assign(last, { run, drawn: sections(run, fold) });
    return last.drawn;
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
    h("div.actions", h("a.button.small", { href: href(["runs", run.id]) }, "Open the run"), actions),
  );

function sections(run, fold) {
  const ended = run.status === "succeeded" || run.status === "failed" || run.status === "pending";
  const waits = run.status === "pending" && `This plan waits for: kubechore approve ${run.id}`;
  const result = ended && run.result !== null && JSON.stringify(run.result, null, 2).split("\n");
  return [
    run.reason && banner("warn", waits || "This run was skipped", h("p", prose(capitalized(run.reason)))),
    run.error && errorBanner(run.error),
    run.truncated &&
      banner("warn", "This record was cut to size", h("p", "Some logs, changes or results are missing.")),
    run.verdict && verdictCard(run.verdict, fold),
    ended && (run.changes.length > 0 || !run.verdict) && changesCard(run, fold),
    result &&
      card(
        "Result",
        null,
        fold("result", result, FOLD.result, "line", (lines) => snippet(lines.join("\n"), "json")),
      ),
    run.logs.length > 0 && logsCard(run.logs, fold),
  ];
}

function errorBanner(error) {
  const marks = [{ line: error.line, tone: "bad", text: "" }];
  const frame = (call) => h("li", "in ", h("code", call.function), ", called at ", h("code", place(call)));
  return banner(
    "bad",
    [error.kind === "Script" ? "Script error" : error.kind, error.file && ` at ${place(error)}`],
    h("p.message", prose(error.message)),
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
    diffLines("verdict", diff, fold),
    !message && !warnings.length && !diff.length && nothing("The request passed unchanged."),
  );
}

function changesCard({ changes, dryRun, error }, fold) {
  const title = dryRun ? "Planned changes" : "Changes";
  const none = error ? "It failed before any change." : dryRun ? "It would change nothing." : "It changed nothing.";
  if (!changes.length) return h("div.card", nothing(none));
  const byVerb = Map.groupBy(changes, (change) => change.verb ?? `HTTP ${change.method}`);
  const totals = [...byVerb].map(([verb, group]) =>
    badge(`${group.length} ${verb}`, VERB_TONES[group[0].method ?? verb] ?? "info"),
  );
  const draw = (change, index) => (change.method ? httpChange : objectChange)(change, `change ${index}`, fold, dryRun);
  return card(
    title,
    h("div.verbs", totals),
    fold("changes", changes, FOLD.changes, "change", (some) => some.map(draw)),
  );
}

const changeBlock = (verb, heading, body) =>
  h("div.change", h("div.change-head", badge(verb, VERB_TONES[verb] ?? "info"), heading), body);

function objectChange(change, name, fold) {
  const why = "It builds on an earlier planned write, so the API server couldn't check it.";
  const heading = [
    h("span.muted", change.resource),
    h("code.target", objectName(change)),
    change.created && badge("new", "good"),
    change.uncertain && h("span.badge.warn", { title: "The API server gave no clear answer." }, "may have happened"),
    change.unverified && h("span.badge.warn", { title: why }, "unverified"),
  ];
  return changeBlock(change.verb, heading, diffLines(name, change.diff, fold));
}

function httpChange({ method, url, status, body }, name, fold, dryRun) {
  const heading = [
    h("code.target.url", url),
    h("span.muted", status ? `answered ${status}` : dryRun ? "not sent" : "no answer"),
  ];
  return changeBlock(method, heading, body !== undefined && diffLines(name, [{ path: "body", new: body }], fold));
}

function diffLines(name, diff, fold) {
  const side = (field, key, tag) =>
    key in field ? yamlLines(`${field.path || "value"}:`, field[key]).map((text) => [tag, text]) : [];
  const lines = diff.flatMap((field) => [...side(field, "old", "del"), ...side(field, "new", "ins")]);
  const show = (some) =>
    h(
      "div.diff",
      some.map(([tag, text]) => h(tag, text)),
    );
  return lines.length > 0 && fold(name, lines, FOLD.diff, "line", show);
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
  return card("Logs", null, fold("logs", logs, FOLD.logs, "line", show));
}
