// One chore: how it is doing, its files, settings and history, and the buttons that act on it.

import { get } from "../api.js";
import { cache } from "../cache.js";
import { h } from "../dom.js";
import { absolute, capitalized, count, daemonNow, relative, yamlLines } from "../format.js";
import { concernList, concernsOf } from "../parts/attention.js";
import { cancelControl, pauseControl } from "../parts/brakes.js";
import { budgetCards, spendersLoader } from "../parts/budget.js";
import { activityChart, chartLegend } from "../parts/chart.js";
import { limitList, permissionList, stateBadges, triggerLine } from "../parts/chore.js";
import { snippet } from "../parts/code.js";
import { buttons, whyOff } from "../parts/controls.js";
import { heldEdit } from "../parts/held-edit.js";
import { cause } from "../parts/history.js";
import { requester } from "../parts/request.js";
import { runList } from "../parts/run-list.js";
import { failureCard, sources } from "../parts/sources.js";
import { spanUndo } from "../parts/undo.js";
import { badge, banner, card, crumbs, facts, nothing, problemList, prose, when } from "../parts/widgets.js";
import { href } from "../route.js";

const HISTORY_PAGE = 10;
const LISTED_RUNNING = 5;
const LASTING_MS = 1000;
const FAILURE_AGE_MS = 10_000;

export function choreView(app, name) {
  const [request, undo, loadSpenders] = [requester(app, name), spanUndo(app, name), spendersLoader()];
  const [edits, pastFailures] = [heldEdit(app, request.planEdit), cache(FAILURE_AGE_MS)];
  const list = runList(app, { pageSize: HISTORY_PAGE, withChore: false });
  const runs = async (query) => (await get(["runs"], { chore: name, summary: true, ...query })).items;
  let revealed = null;

  async function load() {
    const [found, refusals] = await Promise.all([
      get(["chores", name]).catch((error) => (error.status === 404 ? error : Promise.reject(error))),
      get(["refusals"], { chore: name }),
      list.load({ chore: name }),
      request.follow(),
    ]);
    if (found instanceof Error) return { missing: found, refusals };
    const hasFailed = [found.health, found.recent.find((run) => run.status === "failed")?.id];
    // With no leader there are no runs to be had, and the chore's status and its Pause button matter all the more.
    const extras = [
      runs({ status: "running" }),
      found.pending.length ? runs({ status: "pending" }) : [],
      found.health === "failing"
        ? []
        : pastFailures(hasFailed, () => runs({ status: "failed", plans: "false", limit: 1 })),
      loadSpenders(found),
      edits.load(found),
    ];
    const [running = [], plans = [], [pastFailure] = [], spenders = [], edit] = (await Promise.allSettled(extras)).map(
      (extra) => extra.value,
    );
    return { chore: found, refusals, running, plans, pastFailure, spenders, edit };
  }

  const history = () =>
    h("section.card", h("header.card-head", h("h2", "History"), list.filters()), list.draw("No runs yet."));

  // Its runs, its journal and its pause outlive it.
  function drawRemoved({ missing, refusals }) {
    const isPaused = app.status.pauses.some((pause) => pause.chore === name);
    const controls = [isPaused && pauseControl(app, name, refusals.pause)];
    return [
      crumbs(["Chores", href([])]),
      h("header.page-head", h("div.title", h("h1", name), badge("not loaded", "warn")), buttons(controls)),
      whyOff(controls),
      banner("warn", "Not found", h("p", prose(capitalized(missing.message)))),
      history(),
      undo(),
    ];
  }

  // Watch runs come and go too fast to be cancelled, and would keep the page jumping.
  function inFlight(running, off) {
    const lasting = running.filter((run) => daemonNow() - Date.parse(run.startedAt) > LASTING_MS).reverse();
    const row = (run) =>
      h(
        "li",
        { key: run.id },
        h("a", { href: href(["runs", run.id]) }, cause(run)),
        h("span.muted", "began ", when(run.startedAt)),
        buttons([{ ...cancelControl(app, run, off), look: "small" }]),
      );
    const rows = h("ul.in-flight", lasting.slice(0, LISTED_RUNNING).map(row));
    const why = off && h("div.padded", whyOff([{ text: "Cancel", off }]));
    return lasting.length > 0 && card("Running now", h("span.muted", lasting.length), rows, why);
  }

  function draw(data) {
    if (data.missing) return drawRemoved(data);
    const { chore, refusals, running, plans, pastFailure, spenders, edit } = data;
    const controls = [pauseControl(app, name, refusals.pause, chore), ...request.controls(chore, refusals)];
    const heading = h(
      "header.page-head",
      h("div", h("div.title", h("h1", name), stateBadges(chore)), chore.description && h("p.muted", chore.description)),
      buttons(controls),
    );
    const activity = h("div.padded", activityChart(chore.activity, app.status.leadingSince));
    const side = [card("Last hour", chartLegend(), activity), budgetCards(chore, spenders)];
    return [
      crumbs(["Chores", href([])]),
      heading,
      whyOff(controls),
      news(chore, plans),
      failureCard(chore, pastFailure),
      request.draw(chore),
      inFlight(running, refusals.pause),
      edit && edits.draw(chore, edit, refusals),
      h(
        "div.split",
        h("div.stack", sources(chore, app.query), history(), undo()),
        h("aside.stack", side, chore.loaded && settings(chore)),
      ),
    ];
  }

  // Scrolls the listing, but not the page, to a newly marked line.
  function drawn() {
    const line = document.querySelector(".sources .marked");
    const mark = line && `${line.parentElement.ariaLabel} ${line.dataset.number}`;
    if (line && mark !== revealed) line.parentElement.scrollTop = line.offsetTop - line.parentElement.clientHeight / 3;
    revealed = mark;
  }

  return { title: name, filtersOnServer: true, load, draw, drawn };
}

// A pause is in the frame of every page, and failures have a card of their own.
function news(chore, plans) {
  const { state, reason, problems, editVersion, held } = chore;
  const [errors, warnings] = ["error", "warning"].map((kind) => problems.filter((found) => found.severity === kind));
  const concerns = concernsOf(chore, plans).filter(({ kind }) => kind !== "paused" && kind !== "failing");
  return [
    concerns.length > 0 && h("section.card", concernList(concerns, false)),
    errors.length > 1 && banner("bad", count(errors.length - 1, "more error"), problemList(errors.slice(1))),
    state === "suspended" && banner("warn", "Suspended", h("p", prose(capitalized(reason)))),
    editVersion &&
      !held &&
      banner("plan", "An edit is being rehearsed", h("p", "The last good version runs meanwhile.")),
    warnings.length > 0 && banner("warn", count(warnings.length, "warning"), problemList(warnings)),
  ];
}

function settings({ triggers, version, loaded, pause }) {
  const params = Object.entries(loaded.params).flatMap(([key, value]) => yamlLines(`${key}:`, value));
  const slot = (time) => h("li", h("time", { datetime: time }, absolute(time)), h("span.muted", relative(time)));
  return [
    card(
      "Triggers",
      null,
      triggers.length
        ? h(
            "ul.triggers.padded",
            triggers.map((t) => triggerLine(t, true)),
          )
        : nothing("None. It runs on request."),
    ),
    loaded.slots.length > 0 && !pause && card("Coming slots", null, h("ol.slots", loaded.slots.map(slot))),
    card("Params", null, params.length ? snippet(params.join("\n"), "yaml") : nothing("None.")),
    card("Permissions", null, permissionList(loaded.permissions)),
    card("Limits of a run", null, limitList(loaded.limits)),
    card(
      "Details",
      null,
      facts([
        ["Version", h("code", version)],
        ["State store", h("code", loaded.stateName)],
      ]),
    ),
  ];
}
