// Ad-hoc scripts, with the function reference beside them.

import { get } from "../api.js";
import { h } from "../dom.js";
import { attempter } from "../parts/attempt.js";
import { limitList, permissionList } from "../parts/chore.js";
import { editor, snippet } from "../parts/code.js";
import { ask } from "../parts/dialog.js";
import { banner, card, empty, icon, nothing, prose, searchBox } from "../parts/widgets.js";
import { draft } from "../session.js";

const SETTINGS = { watch: "the event of a watch", review: "an admission review" };
const ADHOC_CONFIG = "adhoc:\n  permissions:\n    - resource: pods\n      verbs: [get, list]";

export function scratchpad(app) {
  const attempt = attempter(app, "adhoc");
  let reference;
  // Dry run is never remembered as off.
  let state = { source: draft.get(), dryRun: true, search: "", sent: null };
  const update = (changes) => {
    state = { ...state, ...changes };
    app.draw();
  };
  const source = () => state.source ?? starter(app.status.adhoc.permissions);

  function edit(text) {
    draft.set(text);
    update({ source: text });
  }

  async function start() {
    const [script, dryRun] = [source(), state.dryRun || app.status.dryRun];
    if (attempt.state().isBusy) return;
    const warning = h("p", "Dry run is off, so its changes are real.");
    const words = { title: "Run this script for real?", action: "Run" };
    if (!dryRun && !(await ask(words, warning, snippet(script, "rhai")))) return;
    state.sent = script;
    await attempt.start(["eval"], { dryRun: String(dryRun), mode: dryRun ? "plan" : "real" }, script);
  }

  function pad() {
    const [{ dryRun, sent }, { isBusy: busy, record, error }] = [state, attempt.state()];
    const isCurrent = sent === source();
    const places = isCurrent ? (error?.problems ?? [record?.error]) : [];
    const marks = places.filter((at) => at?.file === "adhoc.rhai").map(({ line }) => ({ line, tone: "bad" }));
    const outdated = banner("warn", "Out of date", h("p", "The script above has been edited since."));
    const toggle = h("input", {
      type: "checkbox",
      checked: dryRun,
      onchange: (e) => update({ dryRun: e.target.checked }),
    });
    const controls = h(
      "div.actions",
      h("span.muted.shortcut", h("kbd", "Ctrl"), " ", h("kbd", "Enter")),
      h("label.toggle", toggle, "Dry run"),
      h(
        "button.button.primary",
        { "aria-disabled": busy && "true", onclick: start },
        icon(dryRun ? "plan" : "play"),
        dryRun ? "Plan" : "Run",
      ),
    );
    return [
      card(
        "Script",
        controls,
        h("div.pad", editor(source(), "rhai", { label: "Script", marks, change: edit, submit: start })),
      ),
      attempt.draw(() => !isCurrent && outdated),
    ];
  }

  function functions() {
    const wanted = state.search.toLowerCase();
    const found = reference.filter((entry) => `${entry.signature} ${entry.description}`.toLowerCase().includes(wanted));
    const entry = ({ signature, description, example, result, setting }) =>
      h(
        "details",
        { key: signature },
        h("summary", h("code", signature)),
        h("p", prose(description)),
        snippet(`${example.trimEnd()}\n// gives ${result}`, "rhai"),
        setting && h("p.muted", `This example needs ${SETTINGS[setting]}, so it works in a chore and not here.`),
      );
    const groups = [...Map.groupBy(found, (each) => each.section)].map(([group, entries]) => [
      h("h3", { key: group }, group),
      entries.map(entry),
    ]);
    const search = searchBox("Find a function", state.search, (text) => update({ search: text }));
    return card("Functions", search, found.length ? h("div.reference", groups) : nothing("No function matches."));
  }

  function draw() {
    const { adhoc, mayEval, caller } = app.status;
    const heading = h(
      "header.page-head",
      h("div", h("h1", "Scratchpad"), h("p.muted", "Ask the cluster a question, or try a change, in Rhai.")),
    );
    if (!adhoc && !app.status.tenants) {
      const advice = prose("To turn them on, say in the daemon's `--config` file what they may do:");
      return [
        heading,
        h("section.card", empty("lock", "Ad-hoc scripts are off", advice, snippet(ADHOC_CONFIG, "yaml"))),
      ];
    }
    if (!mayEval) {
      const advice = prose(`${caller} needs the verb \`create\` on \`evals.kubechore.dev\` in the daemon's namespace.`);
      return [heading, h("section.card", empty("lock", "You may not run ad-hoc scripts", advice))];
    }
    const side = [
      functions(),
      card("Permissions", null, permissionList(adhoc.permissions)),
      card("Limits of a run", null, limitList(adhoc.limits)),
    ];
    return [heading, h("div.split.wide-side", h("div.stack", pad()), h("aside.stack", side))];
  }

  async function load() {
    await attempt.follow();
    return (reference ??= (await get(["reference"])).items);
  }

  return { title: "Scratchpad", load, draw };
}

/** A first script that the ad-hoc permissions allow. */
function starter({ resources }) {
  const grant = resources.find(({ verbs, cluster }) => verbs.includes("list") && !cluster);
  const intro = "// The last value is the result.\n";
  if (!grant) return `${intro}now() + duration("36h")\n`;
  const target = [grant.resource, ...(grant.namespaces ?? []).slice(0, 1)].map((text) => JSON.stringify(text));
  return `${intro}kube(${target.join(", ")})\n    .list()\n    .map(|object| object.metadata.name)\n`;
}
