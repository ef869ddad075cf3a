// One chore: its files, settings and history, and the buttons that plan and run it.

import { get, run } from "../api.js";
import { h } from "../dom.js";
import { absolute, capitalized, count, relative, yamlLines } from "../format.js";
import { limitList, permissionList, stateBadges, triggerLine } from "../parts/chore.js";
import { editor, languageOf, listing, snippet } from "../parts/code.js";
import { historyTable, loadHistory, statusFilter } from "../parts/history.js";
import { recordDrawer, recordHeading } from "../parts/record.js";
import {
  banner,
  card,
  choices,
  confirm,
  crumbs,
  facts,
  icon,
  nothing,
  problemList,
  prose,
  refusalBanner,
} from "../parts/widgets.js";
import { href, setQuery } from "../route.js";

const HISTORY_PAGE = 10;

export function choreView(app, name) {
  const drawRecord = recordDrawer(app.draw);
  let state = { body: "", bodyOpen: false, busy: null, record: null, error: null };
  let revealed = null;
  const update = (changes) => {
    state = { ...state, ...changes };
    app.draw();
  };

  async function load() {
    const [chore, history, failures] = await Promise.all([
      get(["chores", name]),
      loadHistory({ ...app.query, chore: name }, HISTORY_PAGE),
      get(["runs"], { chore: name, status: "failed", limit: 1, summary: true }),
    ]);
    return { chore, history, failure: failures.items[0] };
  }

  async function start(chore, dryRun) {
    if (state.busy || !chore.mayRun) return;
    const body = state.bodyOpen ? state.body.trim() : "";
    try {
      if (body) JSON.parse(body);
    } catch (error) {
      return update({ record: null, error: { message: `the body is not JSON: ${error.message}` } });
    }
    if (!dryRun && !(await confirmRun(chore, body))) return;
    update({ busy: dryRun ? "Planning…" : "Running…", record: null, error: null });
    try {
      update({ busy: null, record: await run(["chores", name, "run"], dryRun, body) });
    } catch (error) {
      update({ busy: null, error });
    }
  }

  function buttons(chore) {
    const blocked = !chore.loaded ? "No version has loaded" : !chore.mayRun && "You may not run this chore";
    const button = (selector, symbol, text, onclick, more) =>
      h(selector, { key: text, disabled: Boolean(blocked), title: blocked, onclick, ...more }, icon(symbol), text);
    const waiting = { "aria-disabled": state.busy && "true" };
    return h(
      "div.actions",
      button("button.button", "body", "Body", () => update({ bodyOpen: !state.bodyOpen }), {
        "aria-expanded": String(state.bodyOpen),
      }),
      button("button.button", "plan", "Plan", () => start(chore, true), waiting),
      button("button.button.primary", "play", "Run", () => start(chore, false), waiting),
    );
  }

  function request(chore) {
    const { body, bodyOpen, busy, record, error } = state;
    const options = {
      label: "JSON body",
      placeholder: '{"key": "value"}',
      change: (text) => update({ body: text }),
      submit: () => start(chore, true),
    };
    const close = h("button.button.small", { onclick: () => update({ record: null }) }, "Close");
    return [
      bodyOpen &&
        card(
          "Body",
          h("span.muted", prose("Optional JSON. The script gets it as `event.body`.")),
          editor(body, "json", options),
        ),
      busy && h("div.card.loading.inline", { role: "status" }, h("span.spinner"), busy),
      error &&
        refusalBanner(
          error.status === 0 || error.status === 502
            ? "No answer: see the history before you try again"
            : "Not started",
          error,
        ),
      record &&
        h("section.record", recordHeading(record, close), record.error && objectHint(chore), drawRecord(record)),
    ];
  }

  function draw({ chore, history, failure }) {
    const { loaded } = chore;
    const heading = h(
      "header.page-head",
      h("div", h("div.title", h("h1", name), stateBadges(chore)), chore.description && h("p.muted", chore.description)),
      buttons(chore),
    );
    const runs = card("History", statusFilter(app.query.status), historyTable(history, app.query));
    return [
      crumbs(["Chores", href([])]),
      heading,
      news(chore),
      request(chore),
      h(
        "div.split",
        { class: !loaded && "whole" },
        h("div.stack", sources(chore, failure, app.query), runs),
        loaded && h("aside.stack", settings(chore)),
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

function objectHint({ name, triggers }) {
  const advice = "A run on request has no `event.object`, which this script may expect.";
  const command = ` \`kubechore run ${name} --dry-run --object RESOURCE/NAME\` plans it on a live object.`;
  const kinds = triggers.map((trigger) => trigger.kind);
  if (!kinds.length || kinds.includes("cron") || kinds.includes("startup")) return null;
  return banner(
    "warn",
    "This chore reacts to objects",
    h("p", prose(advice + (kinds.includes("watch") ? command : ""))),
  );
}

function confirmRun(chore, body) {
  const { writes, deletes } = chore.loaded.limits;
  const effect = chore.dryRun
    ? "It is in dry run, so this run only plans. Nothing is changed."
    : `This is a real run. Within its permissions, it may make up to ${count(writes, "write")} and ${count(deletes, "delete")}.`;
  const stale = chore.loadError && h("p", "The latest edit fails to load, so the last good version runs.");
  return confirm(`Run ${chore.name} now?`, "Run", h("p", effect), stale, body && snippet(body, "json"));
}

function news({ state, reason, loadError, problems, notices, triggers }) {
  const [errors, warnings] = ["error", "warning"].map((kind) => problems.filter((found) => found.severity === kind));
  const failing =
    state === "invalid" ? "This chore fails to load" : "The latest edit fails to load, so the last good version runs";
  const held = (state === "suspended" || state === "paused" || triggers.some((trigger) => trigger.waiting)) && reason;
  return [
    loadError && banner("bad", failing, problemList(errors)),
    held && banner("warn", capitalized(state), h("p", prose(capitalized(reason)))),
    notices.map((notice) => banner("warn", "Notice", h("p", prose(capitalized(notice))))),
    warnings.length > 0 && banner("warn", count(warnings.length, "warning"), problemList(warnings)),
  ];
}

function sources({ loaded, brokenFiles, loadError, problems, version }, failure, query) {
  const edited = Boolean(loadError) && (query.version !== "running" || !loaded);
  const files = edited ? brokenFiles : loaded.files;
  // A line number means nothing in another version of the file.
  const failed = !edited && failure?.version === version && failure.error;
  const marks = [
    failed && {
      ...failed,
      tone: "bad",
      text: failed.message,
      link: h("a", { href: href(["runs", failure.id]) }, `Failed ${relative(failure.startedAt)}`),
    },
    ...(edited || !loadError ? problems : []).map((found) => ({
      ...found,
      tone: found.severity === "error" ? "bad" : "warn",
      text: found.message,
    })),
  ].filter(Boolean);
  const rank = (file) => (file === loaded?.script ? 0 : languageOf(file) === "rhai" ? 1 : 2);
  const names = Object.keys(files).sort((a, b) => rank(a) - rank(b));
  const file = [query.file, marks.find((mark) => mark.tone === "bad")?.file, names[0]].find((wanted) =>
    names.includes(wanted),
  );
  const tabs = names.map((each) => [
    each,
    [each, marks.some((m) => m.file === each && m.tone === "bad") && h("span.dot.bad")],
  ]);
  const versions = [
    ["", "Latest edit"],
    ["running", "Last good"],
  ];
  return h(
    "section.card.sources",
    h(
      "header.card-head",
      choices("File", tabs, file, (chosen) => setQuery({ file: chosen })),
      loadError && loaded && choices("Version", versions, query.version, (chosen) => setQuery({ version: chosen })),
    ),
    file
      ? listing(files[file], languageOf(file), { label: file, marks: marks.filter((mark) => mark.file === file) })
      : nothing("Its files can't be read."),
  );
}

function settings({ triggers, version, loaded }) {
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
    loaded.slots.length > 0 && card("Coming slots", null, h("ol.slots", loaded.slots.map(slot))),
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
