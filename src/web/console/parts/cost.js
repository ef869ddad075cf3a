// @ts-check
// Names and counts changes, in the same words wherever they are listed.

/** @import {Change, Cost, Run, RunSummary} from "../types.js" */
import { count, objectName } from "../format.js";

/** A change to the chore's own store, which counts as no write. @param {Change} change */
export const isState = (change) => "resource" in change && change.resource === "state";

/** @param {Change} change */
export const verbOf = (change) => ("method" in change ? change.method : change.verb);

/** @param {Change} change */
export const isDelete = (change) => ["delete", "evict", "DELETE"].includes(verbOf(change));

/** A query can be long, and tells little. @param {Change} change */
export const targetOf = (change) =>
  "method" in change ? change.url.split("?")[0] : `${change.resource} ${objectName(change)}`;

/**
 * @param {Run} run
 * @returns {Cost}
 */
export const costOf = ({ changes, omittedCost }) => ({
  deletes: changes.filter(isDelete).length + (omittedCost?.deletes ?? 0),
  writes: changes.filter((change) => !isState(change)).length + (omittedCost?.writes ?? 0),
});

/** @param {Cost} cost */
export function costWords({ deletes, writes }) {
  if (!deletes) return count(writes, "write");
  return count(deletes, "delete") + (writes > deletes ? ` and ${count(writes - deletes, "other write")}` : "");
}

/** Such as "delete pods shop/web-0, and 4 more: 5 deletes". @param {RunSummary} run */
export function changeWords({ changed: [first], cost }) {
  if (!first) return costWords(cost);
  const more = cost.writes > 1 ? `, and ${(cost.writes - 1).toLocaleString("en")} more` : "";
  return `${verbOf(first)} ${targetOf(first)}${more}${cost.deletes > 1 ? ` (${count(cost.deletes, "delete")})` : ""}`;
}
