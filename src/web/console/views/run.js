// One run: what started it, and what it did.

import { download, get } from "../api.js";
import { h } from "../dom.js";
import { absolute, duration, objectName } from "../format.js";
import { cause } from "../parts/history.js";
import { recordDrawer } from "../parts/record.js";
import { badge, card, crumbs, facts, icon, prose, refusalBanner, when } from "../parts/widgets.js";
import { href } from "../route.js";

export function runView(app, id) {
  const drawRecord = recordDrawer(app.draw);
  let record;
  let refusal;

  // A run that has ended never changes, and it stays on the page when the history drops it.
  async function load() {
    if (!record || record.status === "running") record = await get(["runs", id]);
    return record;
  }

  async function save(file) {
    refusal = await download(["runs", id, "recording"], file).catch((error) => error);
    app.draw();
  }

  function draw(run) {
    const home =
      run.chore === "adhoc" ? ["Scratchpad", href(["scratchpad"])] : [run.chore, href(["chores", run.chore])];
    const file = `${run.chore}-${run.id}.test.yaml`;
    const recording = card(
      "Recording",
      null,
      h(
        "p.padded.muted",
        prose("What this run saw, as a test. Save it beside the script and replay it offline with `kubechore test`."),
      ),
      h("p.padded", h("button.button", { onclick: () => save(file) }, icon("download"), "Download the recording")),
    );
    const title = h(
      "div.title",
      h("h1", `Run of ${run.chore}`),
      badge(run.status),
      run.verdict?.allowed === false && badge("denied", "warn"),
      run.dryRun && badge("dry run"),
    );
    const running =
      run.status === "running" && h("div.card.loading.inline", { role: "status" }, h("span.spinner"), "Running…");
    return [
      crumbs(["Runs", href(["runs"])], home),
      h("header.page-head", h("div", title, h("p.muted", cause(run), " · ", when(run.startedAt)))),
      refusal && refusalBanner("No recording", refusal),
      h(
        "div.split",
        h("div.stack", running, drawRecord(run)),
        h("aside.stack", card("Details", null, details(run, home)), run.hasRecording && recording),
      ),
    ];
  }

  return { title: `Run ${id}`, load, draw };
}

const details = (run, [home, link]) =>
  facts([
    ["Chore", h("a", { href: link }, home)],
    ["Trigger", run.trigger],
    ["Event", run.event !== run.trigger && run.event],
    ["Caller", run.caller],
    ["Resource", run.object?.resource],
    ["Object", run.object && objectName(run.object)],
    ["Slot", run.scheduledAt && absolute(run.scheduledAt)],
    ["Started", absolute(run.startedAt)],
    ["Took", ["succeeded", "failed"].includes(run.status) && duration(run.durationMs)],
    ["Attempt", run.attempt > 1 && run.attempt],
    ["Runs again", run.requeueAfterMs !== undefined && `after ${duration(run.requeueAfterMs)}`],
    ["Version", h("code", run.version)],
    ["ID", h("code", run.id)],
  ]);
