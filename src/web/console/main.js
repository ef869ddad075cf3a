// Signs in, shows the view that the address names, and keeps it fresh.
//
// A view is `{title, load, draw}`: `load` fetches its data, and `draw` describes the page from it.

import { get, isRefused, listen } from "./api.js";
import { h, render } from "./dom.js";
import { capitalized, syncClock } from "./format.js";
import { ask, closeDialog } from "./parts/dialog.js";
import { applyTheme, frame } from "./parts/frame.js";
import { empty, prose } from "./parts/widgets.js";
import { currentRoute, href, takeLinkToken } from "./route.js";
import { token } from "./session.js";
import { keepingPlace } from "./steady.js";
import { choreView } from "./views/chore.js";
import { objectsView } from "./views/objects.js";
import { overview } from "./views/overview.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { scratchpad } from "./views/scratchpad.js";
import { signIn } from "./views/sign-in.js";
import { arrive, forgetVisits, restorePlace } from "./visits.js";

// However busy the daemon is, a tab asks it for no more than one round of data in this time.
const REFRESH_GAP_MS = 700;
const RECONNECT_MS = 1500;
// The stream has no news of a pause, or of a daemon that hangs.
const POLL_MS = 3000;
const SLOW_MS = 4000;

const app = { status: null, query: {}, draw, reload: load };
/** The open view, its data, and why that couldn't be loaded. */
let page = null;
/** Why the daemon can't be reached, and why the last token was refused. */
let outage = null;
let refusal = null;
let lastAddress = href([]);
let stream = null;
let stale = false;
let refreshing = false;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function viewAt([section, name, ...rest]) {
  if (!section) return overview(app);
  if (section === "chores" && !rest.length) return name ? choreView(app, name) : overview(app);
  if (section === "runs" && !rest.length) return name ? runView(app, name) : runsView(app);
  if (section === "objects" && !name) return objectsView(app);
  if (section === "scratchpad" && !name) return scratchpad(app);
  return {
    title: "Not found",
    load: () => ({}),
    draw: () => failure({ status: 404, message: "there is no such page" }),
  };
}

function failure({ status, message }) {
  const title = { 403: "Not allowed", 404: "Not found" }[status] ?? "This page can't be loaded";
  return empty("alert", title, prose(capitalized(message)), h("a.button", { href: href([]) }, "Back to the chores"));
}

function draw() {
  const root = document.getElementById("app");
  if (!token.get()) {
    closeDialog();
    document.title = "Sign in · kubechore";
    const arriving = !root.querySelector("#token");
    render(root, signIn(refusal, startSession));
    if (arriving) root.querySelector("#token").focus();
    return;
  }
  document.title = `${page.view.title} · kubechore`;
  let content = h("div.loading", { role: "status" }, h("span.spinner"), "Loading…");
  if (page.error) content = failure(page.error);
  else if (page.data && app.status) content = page.view.draw(page.data);
  else if (outage) content = empty("offline", "No connection", "This page loads as soon as the daemon answers.");
  const answered = Boolean(app.status ?? page.error);
  const around = { status: app.status, answered, outage, path: page.path, signOut, draw };
  keepingPlace(() => render(root, frame(around, page.address, content)));
  page.view.drawn?.();
}

function startSession(newToken) {
  if (newToken) token.set(newToken);
  [page, app.status, refusal, outage] = [null, null, null, null];
  forgetVisits();
  stream?.abort();
  navigate();
}

function signOut() {
  token.signOutEverywhere();
  startSession();
}

// A link can be older than the sign-in that it would replace.
async function followLink(linked) {
  navigate();
  if (linked === token.get()) return;
  if (!(await isRefused(linked))) return startSession(linked);
  if (!token.get()) {
    refusal = "the link's token is wrong or has expired";
    return draw();
  }
  ask(
    { title: "That link no longer signs in" },
    h("p", "Its token is wrong or has expired. You stay signed in as before."),
  );
}

function navigate() {
  const linked = takeLinkToken(lastAddress);
  if (linked) return followLink(linked);
  const [{ path }, visit, before] = [currentRoute(), arrive(), page];
  const address = href(path);
  page = visit.page ??= address === before?.address ? before : { address, path, view: viewAt(path) };
  followQuery(page !== before);
  if (before && page !== before) restorePlace(visit);
}

function followQuery(isNewPage) {
  [app.query, lastAddress] = [currentRoute().query, location.hash || href([])];
  draw();
  if (isNewPage || page.view.filtersOnServer) load();
}

async function load() {
  if (!token.get()) return;
  const [asking, usedToken] = [page, token.get()];
  const turn = (asking.turn = (asking.turn ?? 0) + 1);
  const slow = setTimeout(() => (outage ??= "the daemon is slow to answer"), SLOW_MS);
  const [status, data] = await Promise.allSettled([get(["status"]), asking.view.load()]);
  clearTimeout(slow);
  if (asking !== page || turn !== page.turn || usedToken !== token.get()) return;
  const error = status.reason ?? data.reason;
  if (status.value) {
    app.status = status.value;
    syncClock(app.status.time);
  }
  if (error?.status === 401) {
    token.forget();
    refusal = error.message;
  } else if (error && (error.status === 0 || error.status === 429 || error.status >= 500)) {
    outage = error.message;
  } else {
    outage = null;
    page.error = error;
    page.data = data.value;
  }
  draw();
}

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (stale) {
      stale = false;
      await load();
      await pause(REFRESH_GAP_MS);
    }
  } finally {
    refreshing = false;
  }
}

// A browser has six connections to a host, so a hidden tab gives up its stream. With no stream to be had, this polls.
async function stayConnected() {
  for (;;) {
    if (token.get() && !document.hidden) {
      stream = new AbortController();
      await listen(stream, refresh).catch(() => {});
      refresh();
    }
    await pause(token.get() ? RECONNECT_MS : 200);
  }
}

addEventListener("hashchange", navigate);
addEventListener("querychange", () => followQuery(false));
document.addEventListener("visibilitychange", () => (document.hidden ? stream?.abort() : refresh()));
document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
// Countdowns move without the daemon's help.
setInterval(() => document.hidden || draw(), 1000);
setInterval(() => document.hidden || refresh(), POLL_MS);

applyTheme();
navigate();
token.shareWithTabs(() => startSession());
stayConnected();
