// One run: what started it, and what it did.

import { get } from "../api.js";
import { h } from "../dom.js";
import { absolute, duration, objectName } from "../format.js";
import { aftermath, recordingOffer } from "../parts/aftermath.js";
import { approvalControls } from "../parts/approval.js";
import { cancelControl } from "../parts/brakes.js";
import { listing } from "../parts/code.js";
import { buttons, whyOff } from "../parts/controls.js";
import { cause } from "../parts/history.js";
import { recordDrawer } from "../parts/record.js";
import { runUndo } from "../parts/undo.js";
import { badge, banner, card, crumbs, facts, objectLink, when } from "../parts/widgets.js";
import { href } from "../route.js";

// What follows a failure is noted just after the run has ended.
const LOOKS_FOR_RETRY = 2;

export function runView(app, id) {
  const [drawRecord, undo, recording] = [
    recordDrawer(app.draw, () => app.query.find ?? ""),
    runUndo(app, id),
    recordingOffer(app),
  ];
  let record;
  let looks = 0;

  // A run that has ended never changes, and it stays on the page when the history drops it.
  async function loadRecord() {
    if (!record || record.status === "running") return get(["runs", id]);
    if (record.status === "pending") {
      const { items } = await get(["runs"], { chore: record.chore, status: "pending", summary: true });
      return items.some((plan) => plan.id === id) ? record : get(["runs", id]);
    }
    const lacksRetry = record.status === "failed" && !record.retry && looks++ < LOOKS_FOR_RETRY;
    return lacksRetry ? get(["runs", id]).catch(() => record) : record;
  }

  async function load() {
    const run = (record = await loadRecord());
    const [chore, refusals] = await Promise.all([
      run.chore === "adhoc"
        ? null
        : get(["chores", run.chore]).catch((error) => (error.status === 404 ? null : Promise.reject(error))),
      get(["refusals"], { chore: run.chore }),
      run.status === "failed" && recording.load(run),
    ]);
    if (!run.dryRun && run.changes.length > 0) undo.load();
    return { run, chore, refusals };
  }

  function draw({ run, chore, refusals }) {
    const home =
      run.chore === "adhoc" ? ["Scratchpad", href(["scratchpad"])] : [run.chore, href(["chores", run.chore])];
    const hasFailed = run.status === "failed";
    const controls = [
      run.status === "running" && cancelControl(app, run, refusals.pause),
      ...(run.status === "pending" ? approvalControls(app, run, chore, refusals) : []),
    ];
    const title = h(
      "div.title",
      h("h1", `${run.dryRun ? "Plan" : "Run"} of ${run.chore}`),
      badge(run.status),
      run.verdict?.allowed === false && badge("denied", "warn"),
      run.dryRun && run.status !== "pending" && badge("dry run"),
    );
    const running =
      run.status === "running" && h("div.card.loading.inline", { role: "status" }, h("span.spinner"), "Running…");
    return [
      crumbs(["Runs", href(["runs"])], home),
      h("header.page-head", h("div", title, h("p.muted", cause(run), " · ", when(run.startedAt))), buttons(controls)),
      whyOff(controls),
      run.chore !== "adhoc" && chore?.version !== run.version && outdated(chore, run),
      h(
        "div.split",
        h("div.stack", running, drawRecord(run), run.script && script(run)),
        h(
          "aside.stack",
          hasFailed && aftermath(run, chore),
          undo.draw(),
          card("Details", null, details(run, home)),
          hasFailed && recording.draw(run, refusals.run),
        ),
      ),
    ];
  }

  return { title: `Run ${id}`, load, draw };
}

function outdated(chore, { version }) {
  if (chore?.editVersion === version) return banner("plan", "Of an edit that is not live");
  const now = chore
    ? `It is now the version ${chore.version ?? "that fails to load"}.`
    : "Its runs and its journal stay.";
  return banner(
    "info",
    `The chore has been ${chore ? "edited" : "removed"} since`,
    h("p", `This is of the version ${version}. ${now}`),
  );
}

function script({ script, error }) {
  const marks = error?.file === "adhoc.rhai" ? [{ line: error.line, tone: "bad", text: "" }] : [];
  return card("Script", null, h("div.scrolls", listing(script, "rhai", { label: "Script", marks })));
}

const details = (run, [home, link]) =>
  facts([
    ["Chore", h("a", { href: link }, home)],
    ["Trigger", run.trigger],
    ["Event", run.event !== run.trigger && run.event],
    ["Caller", run.caller],
    ["Approved by", run.approved && h("a", { href: href(["runs", run.approved.plan]) }, run.approved.by)],
    ["Resource", run.object?.resource],
    ["Object", run.object && objectLink(run.object, objectName(run.object))],
    ["Slot", run.scheduledAt && absolute(run.scheduledAt)],
    ["Started", absolute(run.startedAt)],
    ["Took", ["succeeded", "failed"].includes(run.status) && duration(run.durationMs)],
    ["Attempt", run.attempt > 1 && run.attempt],
    ["Runs again", run.requeueAfterMs !== undefined && `after ${duration(run.requeueAfterMs)}`],
    ["Version", run.chore !== "adhoc" && h("code", run.version)],
    ["ID", h("code", run.id)],
  ]);
