// @ts-check
// What needs a person. Each concern repeats what the API says of a chore, and none is worked out from its runs.

/** @import {Chore, Content, Failure, RunSummary, Status} from "../types.js" */
import { h } from "../dom.js";
import { capitalized, objectName } from "../format.js";
import { href } from "../route.js";
import { pauseWords } from "./brakes.js";
import { changeWords } from "./cost.js";
import { badge, problem, prose, when } from "./widgets.js";

const NAMED_OBJECTS = 3;
const FIRST_OF_A_KIND = 2;
const ORDER = ["failing", "paused", "awaiting approval", "held in rehearsal", "not loading"];

/**
 * @typedef {object} Concern
 * @property {string} chore
 * @property {string} kind
 * @property {string} tone
 * @property {string | null | undefined} since
 * @property {Content} why
 * @property {Content} [objects]
 * @property {string} [run] The run to look at, in place of the chore.
 */

/** @param {Failure} failure */
export const subjectOf = ({ object, trigger }) =>
  object
    ? `${object.resource} ${objectName(object)}`
    : trigger === "http"
      ? "a requested run"
      : `the trigger ${trigger}`;

/** @param {Chore} chore @returns {Concern} */
function failing({ name, failing: all, failingCount }) {
  const named = all.slice(0, NAMED_OBJECTS);
  const links = named.map((it, index) => [index > 0 && ", ", h("a", { href: href(["runs", it.run]) }, subjectOf(it))]);
  const more = failingCount > named.length && `, and ${(failingCount - named.length).toLocaleString("en")} more`;
  const since = all.map((it) => it.since).sort()[0];
  return {
    chore: name,
    kind: "failing",
    tone: "bad",
    since,
    why: prose(all[0]?.message ?? ""),
    objects: ["For ", links, more],
  };
}

/**
 * @param {Chore} chore
 * @param {RunSummary[]} plans Those that wait, of any chore.
 * @returns {Concern[]}
 */
export function concernsOf(chore, plans) {
  const { name, pause, loadError, triggers, lastRun } = chore;
  const watched = [...new Set(triggers.map((trigger) => trigger.resource).filter(Boolean))].join(", ");
  const forWatched = watched && `For ${watched}`;
  const lastChanges = lastRun && !lastRun.dryRun && lastRun.cost.writes > 0 && `Its last run: ${changeWords(lastRun)}`;
  /** @type {(kind: string, since: Concern["since"], why: Content, more?: Partial<Concern>) => Concern} */
  const concern = (kind, since, why, more) => ({ chore: name, kind, tone: "warn", since, why, ...more });
  const concerns = chore.health === "failing" ? [failing(chore)] : [];
  if (pause && !pause.all)
    concerns.push(
      concern("paused", pause.since, ["Paused ", pauseWords(pause, false)], { objects: lastChanges || forWatched }),
    );
  for (const id of chore.pending) {
    const plan = plans.find((other) => other.id === id);
    const why = prose(capitalized(plan?.reason ?? "a plan waits"));
    concerns.push(
      concern("awaiting approval", plan?.startedAt, why, { run: id, objects: plan && capitalized(changeWords(plan)) }),
    );
  }
  if (loadError) {
    const why = [chore.state === "invalid" ? "It doesn't run. " : "Its last good version runs. ", problem(loadError)];
    concerns.push(
      concern(chore.held ? "held in rehearsal" : "not loading", chore.loadErrorSince, why, { tone: "bad" }),
    );
  }
  const waiting = chore.state === "waiting" && triggers.find((trigger) => trigger.waiting);
  if (waiting) {
    const why = prose(capitalized(String(waiting.waiting)));
    concerns.push(
      concern("waiting", waiting.waitingSince, why, { objects: waiting.resource && `For ${waiting.resource}` }),
    );
  }
  for (const { impairment, since, message } of chore.noticeDetails) {
    concerns.push(
      concern(impairment ?? "notice", since, prose(capitalized(message)), { objects: impairment && forWatched }),
    );
  }
  return concerns;
}

/**
 * The first few of each kind come first, so that many failures hide no pause. A pause outlives its chore, so those of removed chores are among them.
 * @param {Chore[]} chores
 * @param {RunSummary[]} plans
 * @param {Status} status
 */
export function allConcerns(chores, plans, { pauses }) {
  const concerns = chores.flatMap((chore) => concernsOf(chore, plans));
  for (const { chore, ...held } of pauses) {
    if (chore === null || chores.some((other) => other.name === chore)) continue;
    concerns.push({
      chore,
      kind: "paused",
      tone: "warn",
      since: held.since,
      why: ["Paused ", pauseWords(held, false)],
    });
  }
  const rank = (/** @type {Concern} */ { kind }) => (ORDER.includes(kind) ? ORDER.indexOf(kind) : ORDER.length);
  const kinds = [
    ...Map.groupBy(
      concerns.sort((a, b) => rank(a) - rank(b)),
      rank,
    ).values(),
  ];
  return [
    ...kinds.flatMap((all) => all.slice(0, FIRST_OF_A_KIND)),
    ...kinds.flatMap((all) => all.slice(FIRST_OF_A_KIND)),
  ];
}

/** @param {Concern[]} concerns @param {boolean} withChore */
export function concernList(concerns, withChore) {
  const item = (/** @type {Concern} */ { chore, kind, tone, since, why, objects, run }) =>
    h(
      "li",
      { key: `${chore} ${kind} ${run}`, class: tone },
      h(
        "div.title",
        withChore && h("a.name", { href: href(["chores", chore]) }, chore),
        badge(kind, tone),
        since && h("span.muted", "began ", when(since)),
        run && h("a.button.small", { href: href(["runs", run]) }, "Review the plan"),
      ),
      h("p.cause", why),
      objects && h("p.muted", objects),
    );
  return h("ul.concerns", concerns.map(item));
}
