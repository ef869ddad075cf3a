// The small pieces that every view is made of.

import { h } from "../dom.js";
import { absolute, capitalized, place, relative } from "../format.js";
import { href } from "../route.js";

const CIRCLE = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";
const SHIELD = "M12 3l8 3v6c0 4.5-3.2 7.8-8 9-4.8-1.2-8-4.5-8-9V6z";
const ICONS = {
  alert: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.2",
  body: "M9 4C5 4 9 12 4 12c5 0 1 8 5 8M15 4c4 0 0 8 5 8-5 0-1 8-5 8",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cron: `${CIRCLE}M12 7v5l3 2`,
  dark: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  failed: `${CIRCLE}M9 9l6 6M15 9l-6 6`,
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  light:
    "M16 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5L19 19M5 19l1.5-1.5M17.5 6.5L19 5",
  convert: "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4",
  hook: "M4 12h11M11 8l4 4-4 4M14 4h6v16h-6",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  mutate: `${SHIELD}M12 9v6M9 12h6`,
  offline: `${CIRCLE}M5.6 5.6l12.8 12.8`,
  pause: "M8 5v14M16 5v14",
  pending: `${CIRCLE}M12 7v5l3 2`,
  plan: "M6 3h9l4 4v14H6zM12.5 8v5M10 10.5h5M10 16.5h5",
  play: "M7 4.5l12 7.5-12 7.5z",
  resume: "M5 5v14M10 5l10 7-10 7z",
  running: "M21 12a9 9 0 1 1-9-9",
  search: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5L20 20",
  signOut: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  skipped: `${CIRCLE}M8 12h8`,
  startup: "M12 3v8M7 6.5a8 8 0 1 0 10 0",
  succeeded: `${CIRCLE}M8 12.5l3 3 5-6`,
  validate: `${SHIELD}M9 12l2.2 2.2L15 10`,
  watch: "M2 12c2.5-4.5 6-7 10-7s7.5 2.5 10 7c-2.5 4.5-6 7-10 7s-7.5-2.5-10-7zM15 12a3 3 0 1 1-6 0 3 3 0 0 1 6 0",
};

const TONES = {
  active: "good",
  succeeded: "good",
  waiting: "warn",
  paused: "warn",
  pending: "warn",
  invalid: "bad",
  failed: "bad",
  failing: "bad",
  running: "info",
  "dry run": "plan",
};

export const icon = (name) =>
  h("svg.icon", { class: `icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

export const badge = (text, tone = TONES[text]) => h("span.badge", { class: tone }, text);

/** A run's status by shape as well as by colour. */
export const statusIcon = (status) =>
  h("span.status", { class: TONES[status], role: "img", "aria-label": status, title: status }, icon(status));

export const when = (time) => h("time", { datetime: time, title: absolute(time) }, relative(time));

export const card = (title, extra, ...content) =>
  h("section.card", { key: title }, h("header.card-head", h("h2", title), extra), content);

export const empty = (symbol, title, text, ...actions) =>
  h("div.empty", icon(symbol), h("h2", title), h("p", text), actions);

export const nothing = (...text) => h("p.nothing", text);

export const banner = (tone, title, ...content) =>
  h(
    "div.banner",
    { class: tone, role: tone === "bad" ? "alert" : "status" },
    icon(tone === "plan" ? "plan" : "alert"),
    h("div", h("strong", title), content),
  );

/** A message from the daemon, with its `quoted` words set as code. */
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const problem = (found) => [
  h("code.place", place(found)),
  " ",
  h("span.lines", prose(found.message)),
  found.hint && h("span.hint", prose(capitalized(found.hint))),
];

export const problemList = (problems) =>
  h(
    "ul.problems",
    problems.map((found) => h("li", problem(found))),
  );

/** A refused request. */
export const refusalBanner = (title, error) =>
  banner(
    "bad",
    title,
    error.problems?.length ? problemList(error.problems) : h("p", prose(capitalized(error.message))),
  );

/** A list of `[term, description]`, without the rows that have no description. */
export const facts = (rows) =>
  h(
    "dl.facts",
    rows.map(([term, value]) => (value || value === 0) && h("div", h("dt", term), h("dd", value))),
  );

/** One choice among `[value, label]` pairs. */
export const choices = (label, options, chosen, choose) =>
  h(
    "div.choices",
    { role: "group", "aria-label": label },
    options.map(([value, text]) =>
      h("button", { key: value, "aria-pressed": String(value === (chosen ?? "")), onclick: () => choose(value) }, text),
    ),
  );

export const searchBox = (label, value, change) =>
  h(
    "label.search",
    icon("search"),
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      value,
      oninput: (e) => change(e.target.value),
    }),
  );

/** Leads to what has happened to the object. */
export function objectLink({ resource, namespace, name }, content) {
  const search = [resource.split("/")[0], namespace, name].filter(Boolean).join("/");
  return h("a", { href: href(["objects"], { q: search }) }, content);
}

export const crumbs = (...links) =>
  h(
    "nav.crumbs",
    { "aria-label": "Breadcrumb" },
    links.map(([text, href]) => h("a", { href }, text)),
  );
