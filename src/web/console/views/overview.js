// Every chore at a glance, with whatever is broken on top.

import { get } from "../api.js";
import { h } from "../dom.js";
import { capitalized, count, duration } from "../format.js";
import { stateBadges, triggerLine } from "../parts/chore.js";
import { strip } from "../parts/history.js";
import {
  banner,
  choices,
  empty,
  nothing,
  problem,
  problemList,
  prose,
  searchBox,
  statusIcon,
  when,
} from "../parts/widgets.js";
import { href, setQuery } from "../route.js";

const MAX_LISTED_ERRORS = 8;

// Someone's trial with the Plan button is no cause for alarm.
const lastFailure = ({ lastRun }) => !(lastRun?.dryRun && lastRun.event === "http") && lastRun?.error;

const needsAttention = (chore) =>
  Boolean(chore.loadError || lastFailure(chore)) ||
  ["waiting", "paused"].includes(chore.state) ||
  chore.health === "failing" ||
  chore.pending.length > 0 ||
  chore.notices.length > 0;

const FILTERS = [
  ["", "All", () => true],
  ["attention", "Needs attention", needsAttention],
  ["active", "Active", (chore) => chore.state === "active"],
  ["suspended", "Suspended", (chore) => chore.state === "suspended"],
];

export function overview(app) {
  let search = app.query.q ?? "";
  const changeSearch = (text) => setQuery({ q: (search = text) });

  function draw({ items: chores }) {
    const top = [h("h1.unseen", "Chores"), loadErrors(chores, app.status.problems), tiles(chores, app.status)];
    if (!chores.length) {
      const advice = prose("`kubechore new NAME` writes one. It shows up here as soon as the daemon loads it.");
      return [top, h("section.card", empty("inbox", "No chores yet", advice))];
    }
    const [, , inFilter] = FILTERS.find(([name]) => name === app.query.show) ?? FILTERS[0];
    const words = (chore) => [chore.name, chore.description, ...chore.triggers.map((t) => t.description)].join(" ");
    const shown = chores.filter(
      (chore) => inFilter(chore) && words(chore).toLowerCase().includes(search.toLowerCase()),
    );
    const options = FILTERS.map(([name, text, test]) => [name, [text, h("span.tally", chores.filter(test).length)]]);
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
        ["Chore", "Triggers", "Recent runs", "Next run"].map((text) => h("div", text)),
      ),
      shown.length ? h("ul.chores", shown.map(row)) : nothing("No chore matches."),
    );
    return [top, list];
  }

  return { title: "Chores", load: () => get(["chores"]), draw };
}

function loadErrors(chores, problems) {
  const broken = chores.filter((chore) => chore.loadError);
  const item = ({ name, state, loadError }) =>
    h(
      "li",
      h("a", { href: href(["chores", name]) }, name),
      state === "invalid" ? " doesn't run. " : " runs its last good version. ",
      problem(loadError),
    );
  const unlisted = broken.length - MAX_LISTED_ERRORS;
  const more = unlisted > 0 && h("li", h("a", { href: href([], { show: "attention" }) }, `and ${unlisted} more`));
  const title = `${count(broken.length, "chore")} ${broken.length === 1 ? "fails" : "fail"} to load`;
  const tone = problems.some((found) => found.severity === "error") ? "bad" : "warn";
  return [
    broken.length > 0 && banner("bad", title, h("ul.problems", broken.slice(0, MAX_LISTED_ERRORS).map(item), more)),
    problems.length > 0 && banner(tone, `${count(problems.length, "problem")} in the sources`, problemList(problems)),
  ];
}

function tiles(chores, status) {
  const tile = (label, value, note, tone) =>
    h("div.card.tile", h("dt", label), h("dd.figure", { class: tone && `ink ${tone}` }, value), h("dd.muted", note));
  const troubled = chores.filter(needsAttention).length;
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
    tile("Chores", `${active} of ${chores.length} active`, troubled ? attention : "None needs attention"),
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

function row(chore) {
  const { name, description, reason, loadError, state, triggers, lastRun, nextRun, notices } = chore;
  const tone = loadError ? "bad" : state === "waiting" && "warn";
  const why = (text, shade) => h("p.reason", { class: shade ? `ink ${shade}` : "muted" }, prose(capitalized(text)));
  const last =
    lastRun &&
    h(
      "a.last",
      { href: href(["runs", lastRun.id]) },
      statusIcon(lastRun.status),
      when(lastRun.startedAt),
      ["succeeded", "failed"].includes(lastRun.status) && ` · ${duration(lastRun.durationMs)}`,
    );
  return h(
    "li.chore",
    { key: name, class: loadError && "broken" },
    h(
      "div.about",
      h("div.title", h("a.row-link", { href: href(["chores", name]) }, name), stateBadges(chore)),
      description && h("p.muted", description),
      reason && why(reason, tone),
      !reason && lastFailure(chore) && why(`Last run failed: ${lastRun.error.message}`, "bad"),
      notices.map((notice) => why(notice, "warn")),
    ),
    h(
      "ul.triggers",
      triggers.map((trigger) => triggerLine(trigger, false)),
      !triggers.length && state !== "invalid" && h("li.muted", "On request"),
    ),
    h("div.recent", strip(name, chore.recent), last || h("span.last", "No runs yet")),
    h("div.next", { class: !nextRun && "unscheduled" }, nextRun ? when(nextRun) : "—"),
  );
}
