// What surrounds every view: the bar, the theme, and news about the daemon as a whole.

import { h } from "../dom.js";
import { capitalized } from "../format.js";
import { href } from "../route.js";
import { pauseBanners } from "./brakes.js";
import { banner, icon } from "./widgets.js";

const THEME_KEY = "kubechore.theme";
const SECTIONS = [
  ["chores", "Chores", []],
  ["runs", "Runs", ["runs"]],
  ["objects", "Objects", ["objects"]],
  ["scratchpad", "Scratchpad", ["scratchpad"]],
];
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "system";
}

function themeButton(draw) {
  const other = (localStorage.getItem(THEME_KEY) ?? systemTheme()) === "dark" ? "light" : "dark";
  const onclick = () => {
    // Going back to the system's theme means following the system again.
    if (other === systemTheme()) localStorage.removeItem(THEME_KEY);
    else localStorage.setItem(THEME_KEY, other);
    applyTheme();
    draw();
  };
  const label = `Use the ${other} theme`;
  return h("button.tool", { key: "theme", "aria-label": label, title: label, onclick }, icon(other));
}

export const brand = () => [h("img", { src: "console/logo.svg", alt: "", width: 26, height: 26 }), "kubechore"];

export function frame({ status, answered, outage, path, signOut, draw }, address, content) {
  const [section = "chores", subject] = path;
  const link = ([name, text, path]) => h("a", { href: href(path), "aria-current": name === section && "page" }, text);
  const [tone, connection] = outage ? ["bad", "Disconnected"] : answered ? ["good", "Live"] : ["", "Connecting"];
  const bar = h(
    "div.wrap",
    h("a.brand", { href: href([]) }, brand()),
    h("nav.sections", { "aria-label": "Sections" }, SECTIONS.map(link)),
    h("span.connection", { class: tone, role: "status" }, h("span.dot"), connection),
    status && h("span.caller", { title: `Signed in as ${status.caller}` }, status.caller),
    themeButton(draw),
    h("button.tool", { key: "out", "aria-label": "Sign out", title: "Sign out", onclick: signOut }, icon("signOut")),
  );
  const news = [
    outage &&
      banner("bad", "Disconnected", h("p", `${capitalized(outage)}. What you see may be out of date. Retrying…`)),
    status?.notReady && !outage && banner("warn", "The daemon isn't ready", h("p", capitalized(status.notReady))),
    status?.dryRun && banner("plan", "The daemon is in dry run", h("p", "Every run only plans. Nothing is changed.")),
    status && pauseBanners(status, subject, section === "chores" && !subject),
  ];
  return [
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, "Skip to the content"),
    h("header.bar", bar),
    h("main.wrap", { tabindex: -1 }, news, h("div.view", { key: address, class: outage && "stale" }, content)),
    status && h("footer.wrap", `kubechore ${status.version}`, h("a", { href: "openapi.json" }, "OpenAPI")),
  ];
}
