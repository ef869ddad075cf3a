// @ts-check
// How much of each budget is spent, and by which runs.

/** @import {Budget, Chore, Cost, RunSummary} from "../types.js" */
import { get } from "../api.js";
import { cache } from "../cache.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { href } from "../route.js";
import { changeWords, costWords } from "./cost.js";
import { card, nothing, when } from "./widgets.js";

const LISTED_RUNS = 5;
const RUNS_ASKED_FOR = 500;
const MAX_AGE_MS = 10_000;
const NEARLY_SPENT = 0.8;

/** @returns {(chore: Chore) => Promise<RunSummary[]>} The latest runs that changed something, if any budget is spent. */
export function spendersLoader() {
  const remembered = cache(MAX_AGE_MS);
  return async ({ name, budgets, state }) => {
    if (!budgets.some((budget) => budget.spent?.writes)) return [];
    const query = { chore: name, idle: "false", plans: "false", limit: RUNS_ASKED_FOR, summary: true };
    const { items } = await remembered(state, () => get(["runs"], query));
    return items.filter((/** @type {RunSummary} */ run) => !run.dryRun && run.cost.writes > 0);
  };
}

/**
 * A budget is spent by the latest changes, so its runs are the latest ones that add up to it.
 * @param {Cost} spent
 * @param {RunSummary[]} runs
 */
function spendersOf(spent, runs) {
  const [left, spenders] = [{ ...spent }, /** @type {RunSummary[]} */ ([])];
  for (const run of runs) {
    if (left.writes <= 0) break;
    spenders.push(run);
    left.writes -= run.cost.writes;
    left.deletes -= run.cost.deletes;
  }
  return { spenders, left: { writes: Math.max(0, left.writes), deletes: Math.max(0, left.deletes) } };
}

/** @param {number} spent @param {number} most @param {string} noun */
function meter(spent, most, noun) {
  const tone = spent >= most ? "bad" : spent >= NEARLY_SPENT * most ? "warn" : "info";
  const words = `${spent.toLocaleString("en")} of ${count(most, noun)}`;
  return h(
    "label.meter",
    { class: tone },
    words,
    h("progress", { max: most || 1, value: String(most ? Math.min(spent, most) : 1) }),
  );
}

/** @param {Budget} budget @param {string} chore @param {RunSummary[]} runs */
function one({ deletes, writes, per, ceiling, spent }, chore, runs) {
  const title = `${ceiling ? "The daemon's budget" : "Budget"}, per ${per}`;
  if (!spent) return card(title, null, nothing("What is spent of it can't be read now."));
  const { spenders, left } = spendersOf(spent, runs);
  // The runs that spent what the budget bounds come first.
  const weight = (/** @type {RunSummary} */ run) => (deletes === null ? run.cost.writes : run.cost.deletes);
  const largest = spenders.toSorted((a, b) => weight(b) - weight(a)).slice(0, LISTED_RUNS);
  const row = (/** @type {RunSummary} */ run) =>
    h("li", { key: run.id }, h("a", { href: href(["runs", run.id]) }, when(run.startedAt)), " ", changeWords(run));
  const unlisted = spenders.length - largest.length;
  const others = h(
    "a",
    { href: href(["runs"], { chore, idle: "hide", plans: "hide" }) },
    `and ${count(unlisted, "more run")}`,
  );
  const rest = `${costWords(left)} by runs that are under way or not listed, or set aside before a crash`;
  return card(
    title,
    null,
    h(
      "div.padded.meters",
      deletes !== null && meter(spent.deletes, deletes, "delete"),
      writes !== null && meter(spent.writes, writes, "write"),
    ),
    spent.writes > 0 &&
      h("ul.spenders", largest.map(row), unlisted > 0 && h("li", others), left.writes > 0 && h("li.muted", rest)),
  );
}

/** @param {Chore} chore @param {RunSummary[]} runs */
export const budgetCards = ({ name, budgets }, runs) => budgets.map((budget) => one(budget, name, runs));
