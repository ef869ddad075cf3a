// @ts-check
// Pausing, resuming and cancelling, and the news of a pause that every page carries.

/** @import {App, Chore, Pause, RunHead, Status} from "../types.js" */
/** @import {Control} from "./controls.js" */
import { post } from "../api.js";
import { h } from "../dom.js";
import { absolute } from "../format.js";
import { href } from "../route.js";
import { ask, awaited, sentence, tellRefusal } from "./dialog.js";
import { banner, prose, when } from "./widgets.js";

const LISTED_PAUSES = 3;
const LENGTHS = [
  ["", "Until someone resumes"],
  ["15m", "15 minutes"],
  ["1h", "1 hour"],
  ["8h", "8 hours"],
  ["1d", "1 day"],
];

/** @param {string | null} chore Null stands for all. @param {string} verb */
const pathOf = (chore, verb) => (chore === null ? [verb] : ["chores", chore, verb]);

const isReview = (/** @type {RunHead} */ { event }) => ["validate", "mutate", "convert"].includes(event);

/** @param {string} title @param {{notes: string[]}} answer */
const tellNotes = (title, { notes }) => notes.length > 0 && ask({ title }, notes.map(sentence));

/** @param {App} app @param {string | null} chore */
async function pause(app, chore) {
  const options = LENGTHS.map(([value, text]) => h("option", { value }, text));
  const fields = await ask(
    { title: `Pause ${chore ?? "all chores"}?`, action: "Pause" },
    h("p", "No real run starts, and those under way make no further change. Events wait, and admission goes on."),
    h("label", "Reason", h("input", { name: "reason", required: true, autofocus: true, autocomplete: "off" })),
    h("label", "For", h("select", { name: "for" }, options)),
  );
  if (!fields) return;
  const body = JSON.stringify({ reason: fields.reason, for: fields.for || null });
  const { answer, error } = await awaited(app, "Pausing…", post(pathOf(chore, "pause"), {}, body));
  if (error) tellRefusal(error);
  else tellNotes("Paused", answer);
}

/** @param {App} app @param {string | null} name @param {Pause} held @param {Chore} [chore] */
async function resume(app, name, held, chore) {
  const isOutdated = Boolean(chore?.loadError);
  const hasOverspent = held.by === "budget" && chore?.failing.some((it) => it.stopped && it.version === chore.version);
  const agreed = await ask(
    {
      title: `Resume ${name ?? "all chores"}?`,
      action: isOutdated ? "Resume that version" : "Resume",
      isDangerous: isOutdated,
    },
    h("p", "Paused ", pauseWords(held)),
    chore?.version && h("p", "The version ", h("code", chore.version), " goes on, with the events that have waited."),
    isOutdated && h("p.ink.bad", "The latest edit is not live. If an earlier version did harm, it will do so again."),
    hasOverspent && h("p.ink.bad", "This is the version that spent the budget. If that was a mistake, mend it first."),
    held.by === "budget" && h("p", "It gets its whole budget anew."),
    name === null && h("p", "A chore that has a pause of its own keeps it."),
  );
  if (!agreed) return;
  const query = { version: chore?.version, force: isOutdated };
  const send = (/** @type {object} */ terms) => awaited(app, "Resuming…", post(pathOf(name, "resume"), terms));
  let { answer, error } = await send(query);
  // Only the daemon knows which of all the chores would go on with an earlier version.
  if (name === null && error?.status === 409) {
    const words = { title: "Resume earlier versions too?", action: "Resume them all", isDangerous: true };
    if (!(await ask(words, sentence(error.message)))) return;
    ({ answer, error } = await send({ force: true }));
  }
  if (error) tellRefusal(error);
  else tellNotes("Resumed", answer);
}

/**
 * @param {App} app
 * @param {string | null} name Null stands for all chores.
 * @param {string | null} off
 * @param {Chore} [chore] As it is shown, unless it has been removed.
 * @returns {Control}
 */
export function pauseControl(app, name, off, chore) {
  const [held, all] = [app.status.pauses.find((other) => other.chore === name), name === null ? " all" : ""];
  return held
    ? { text: `Resume${all}`, symbol: "resume", off, onclick: () => resume(app, name, held, chore) }
    : { text: `Pause${all}`, symbol: "pause", off, onclick: () => pause(app, name) };
}

/**
 * @param {App} app
 * @param {RunHead} run
 * @param {string | null} off
 * @returns {Control}
 */
export function cancelControl(app, run, off) {
  const onclick = async () => {
    const agreed = await ask(
      {
        title: `Cancel this run of ${run.chore}?`,
        action: "Cancel the run",
        wayOut: "Let it go on",
        isDangerous: true,
      },
      h("p", "It ends as failed, and what it has changed so far stays."),
      run.object &&
        !run.dryRun &&
        !isReview(run) &&
        h("p", "A watch event is tried again. To stop that too, pause the chore."),
    );
    const error = agreed && (await awaited(app, "Cancelling…", post(["runs", run.id, "cancel"]))).error;
    if (error) tellRefusal(error);
  };
  return { text: "Cancel", symbol: "failed", off, onclick };
}

/** @param {Pause} held @param {boolean} withStart */
export const pauseWords = ({ by, since, until, reason }, withStart = true) => [
  `by ${by === "budget" ? "its budget" : by}`,
  withStart && [" ", when(since)],
  until && `, until ${absolute(until)}`,
  reason ? [": ", prose(reason)] : ".",
];

/**
 * @param {Status} status
 * @param {string | undefined} first The chore whose page this is.
 * @param {boolean} onlyAll The page lists the others itself.
 */
export function pauseBanners({ pauses }, first, onlyAll) {
  const all = pauses.find((held) => held.chore === null);
  const own = onlyAll ? [] : pauses.filter((held) => held.chore !== null);
  own.sort((a, b) => +(b.chore === first) - +(a.chore === first));
  const item = (/** @type {Status["pauses"][number]} */ held) =>
    h("li", h("a", { href: href(["chores", held.chore]) }, held.chore), " was paused ", pauseWords(held));
  const unlisted = own.length - LISTED_PAUSES;
  const more = unlisted > 0 && h("li", h("a", { href: href([], { show: "attention" }) }, `and ${unlisted} more`));
  const title = own.length === 1 ? "A chore is paused" : `${own.length} chores are paused`;
  return [
    all && banner("warn", "All chores are paused", h("p", "Paused ", pauseWords(all))),
    own.length > 0 && banner("warn", title, h("ul.problems", own.slice(0, LISTED_PAUSES).map(item), more)),
  ];
}
