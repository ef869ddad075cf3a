// Every chore at a glance, with whatever needs a person on top.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { allConcerns, concernList } from "../parts/attention.js";
import { pauseControl } from "../parts/brakes.js";
import { activityChart } from "../parts/chart.js";
import { stateBadges, triggerLine } from "../parts/chore.js";
import { buttons, whyOff } from "../parts/controls.js";
import { folder } from "../parts/fold.js";
import { strip } from "../parts/history.js";
import { banner, card, choices, empty, nothing, problemList, prose, searchBox, when } from "../parts/widgets.js";
import { href, setQuery } from "../route.js";

const FIRST_CONCERNS = 10;

const FILTERS = [
  ["", "All", () => true],
  ["attention", "Needs attention", (chore, troubled) => troubled.has(chore.name)],
  ["active", "Active", (chore) => chore.state === "active"],
  ["suspended", "Suspended", (chore) => chore.state === "suspended"],
];

export function overview(app) {
  const fold = folder(app.draw);
  const changeSearch = (text) => setQuery({ q: text });

  async function load() {
    const [{ items: chores }, refusals] = await Promise.all([get(["chores"]), get(["refusals"])]);
    const isWaiting = chores.some((chore) => chore.pending.length > 0);
    const plans = isWaiting ? (await get(["runs"], { status: "pending", summary: true })).items : [];
    return { chores, plans, refusals };
  }

  function draw({ chores, plans, refusals }) {
    const [{ status }, search] = [app, app.query.q ?? ""];
    const concerns = allConcerns(chores, plans, status);
    const troubled = new Set(concerns.map((concern) => concern.chore));
    const controls = [pauseControl(app, null, refusals.pause)];
    const whose = status.tenants && h("p.muted", `Those of ${status.tenants.join(", ")}, which you may view.`);
    const listed = fold("concerns", concerns, FIRST_CONCERNS, "concern", (some) => concernList(some, true));
    const top = [
      h("header.page-head", h("div", h("h1", "Chores"), whose), buttons(controls)),
      whyOff(controls),
      concerns.length > 0 && card("Needs a person", h("span.muted", count(concerns.length, "concern")), listed),
      sourceProblems(status.problems),
      tiles(chores, troubled.size, status),
    ];
    if (!chores.length) {
      const advice = prose("`kubechore new NAME` writes one. It shows up here as soon as the daemon loads it.");
      return [top, h("section.card", empty("inbox", "No chores yet", advice))];
    }
    const [, , inFilter] = FILTERS.find(([name]) => name === app.query.show) ?? FILTERS[0];
    const words = (chore) => [chore.name, chore.description, ...chore.triggers.map((t) => t.description)].join(" ");
    const shown = chores.filter(
      (chore) => inFilter(chore, troubled) && words(chore).toLowerCase().includes(search.toLowerCase()),
    );
    const tally = (test) => h("span.tally", chores.filter((chore) => test(chore, troubled)).length);
    const options = FILTERS.map(([name, text, test]) => [name, [text, tally(test)]]);
    const rows = shown.map((chore) => row(chore, status));
    const list = h(
      "section.card",
      h(
        "header.card-head",
        choices("Show", options, app.query.show, (show) => setQuery({ show })),
        searchBox("Filter chores", search, changeSearch),
      ),
      h(
        "div.chore.columns",
        { "aria-hidden": "true" },
        ["Chore", "Triggers", "Last hour", "Recent runs", "Next run"].map((text) => h("div", text)),
      ),
      shown.length ? h("ul.chores", rows) : nothing("No chore matches."),
    );
    return [top, list];
  }

  return { title: "Chores", load, draw };
}

function sourceProblems(problems) {
  const tone = problems.some((found) => found.severity === "error") ? "bad" : "warn";
  return (
    problems.length > 0 && banner(tone, `${count(problems.length, "problem")} in the sources`, problemList(problems))
  );
}

function tiles(chores, troubled, status) {
  const tile = (label, value, note, tone) =>
    h("div.card.tile", h("dt", label), h("dd.figure", { class: tone && `ink ${tone}` }, value), h("dd.muted", note));
  const watches = chores
    .filter((c) => c.state !== "suspended" && c.state !== "paused")
    .flatMap((c) => c.triggers.filter((t) => t.kind === "watch"));
  const healthy = watches.filter((watch) => !watch.waiting);
  const objects = healthy.reduce((sum, watch) => sum + watch.objects, 0);
  const [next] = chores.filter((c) => c.nextRun).sort((a, b) => Date.parse(a.nextRun) - Date.parse(b.nextRun));
  const active = chores.filter((chore) => chore.state === "active").length;
  const attention = h(
    "a.ink.warn",
    { href: href([], { show: "attention" }) },
    `${troubled} ${troubled === 1 ? "needs" : "need"} attention`,
  );
  return h(
    "dl.tiles",
    tile(
      "Chores",
      `${active} of ${chores.length} active`,
      troubled ? attention : active ? "None needs attention" : "None is running",
    ),
    watches.length
      ? tile(
          "Watches",
          `${healthy.length} of ${watches.length} healthy`,
          `${count(objects, "object")} in view`,
          healthy.length < watches.length && "warn",
        )
      : tile("Watches", "None", "No chore watches anything"),
    next
      ? tile("Next run", when(next.nextRun), h("a", { href: href(["chores", next.name]) }, next.name))
      : tile("Next run", "None", "No chore is scheduled"),
    tile(
      "Leader",
      h("span", { title: status.leader }, status.leader ?? "None"),
      `in namespace ${status.namespace}`,
      !status.leader && "bad",
    ),
  );
}

function row(chore, status) {
  const { name, description, loadError, health, state, triggers, lastRun, nextRun } = chore;
  const last = lastRun && h("a.last", { href: href(["runs", lastRun.id]) }, "Last run ", when(lastRun.startedAt));
  return h(
    "li.chore",
    { key: name, class: (loadError || health === "failing") && "broken" },
    h(
      "div.about",
      h("div.title", h("a.row-link", { href: href(["chores", name]) }, name), stateBadges(chore)),
      description && h("p.muted", description),
    ),
    h(
      "ul.triggers",
      triggers.map((trigger) => triggerLine(trigger, false)),
      !triggers.length && state !== "invalid" && h("li.muted", "On request"),
    ),
    activityChart(chore.activity, status.leadingSince),
    h("div.recent", strip(name, chore.recent), last || h("span.last", "No runs yet")),
    h("div.next", { class: !nextRun && "unscheduled" }, nextRun ? when(nextRun) : "—"),
  );
}
