// @ts-check
// Approving or rejecting a plan that waits.

/** @import {App, ChoreDetail, Refusals, Run} from "../types.js" */
/** @import {Control} from "./controls.js" */
import { post, run as startRun } from "../api.js";
import { h } from "../dom.js";
import { capitalized, count } from "../format.js";
import { href } from "../route.js";
import { costOf, costWords } from "./cost.js";
import { ask, awaited, sentence, tellRefusal } from "./dialog.js";
import { banner, prose, when } from "./widgets.js";

/** @param {App} app @param {Run} plan */
async function approve(app, plan) {
  const cost = costOf(plan);
  const agreed = await ask(
    { title: `Carry out this plan of ${plan.chore}?`, action: "Approve", isDangerous: cost.deletes > 0 },
    h("p", `The version `, h("code", plan.version), ` makes up to ${costWords(cost)}, and no other change.`),
    h("p", "It plans again first. If that holds anything new, nothing is changed, and you get the new plan."),
  );
  if (!agreed) return;
  const address = location.hash;
  const { answer, error } = await awaited(app, "Carrying it out…", startRun(["runs", plan.id, "approve"], {}));
  const runs = h("a", { href: href(["runs"], { chore: plan.chore }) }, "See the chore's runs.");
  // A browser repeats a request whose connection was cut, and the first may have been carried out.
  if (error?.status === 409) ask({ title: "This plan can't be approved now" }, sentence(error.message), h("p", runs));
  else if (error) tellRefusal(error, runs);
  else if (location.hash === address) location.assign(href(["runs", answer.id]));
}

/** @param {App} app @param {Run} plan */
async function reject(app, plan) {
  const agreed = await ask(
    { title: `Reject this plan of ${plan.chore}?`, action: "Reject" },
    h("p", "Nothing is changed. The chore's next run plans anew."),
  );
  const error = agreed && (await awaited(app, "Rejecting…", post(["runs", plan.id, "reject"]))).error;
  if (error) tellRefusal(error);
}

/**
 * @param {App} app
 * @param {Run} plan
 * @param {ChoreDetail | null} chore
 * @param {Refusals} refusals
 * @returns {Control[]}
 */
export function approvalControls(app, plan, chore, refusals) {
  const isOwn = chore?.loaded?.approval?.otherPerson && plan.caller === app.status.caller;
  const off =
    refusals.approve ??
    (isOwn ? "you asked for this run, and the chore has `otherPerson: true`" : chore?.pause && "the chore is paused");
  return [
    { text: "Reject", symbol: "failed", off: refusals.approve, onclick: () => reject(app, plan) },
    { text: "Approve", symbol: "succeeded", look: "primary", off, onclick: () => approve(app, plan) },
  ];
}

/** @param {Run} plan */
export function waitingBanner({ reason, expiresAt, replaces }) {
  const expiry = expiresAt && [" It expires ", when(expiresAt), "."];
  if (!replaces) {
    return banner(
      "warn",
      "This plan waits for approval",
      h("p", prose(capitalized(reason)), ". Nothing has been changed.", expiry),
    );
  }
  const news = replaces.newChanges.length;
  const what = news
    ? `${capitalized(count(news, "change"))} of this plan ${news === 1 ? "is" : "are"} new, and listed first.`
    : "It reads the same, but an object was replaced by another of its name, or a masked value differs.";
  const earlier = h("a", { href: href(["runs", replaces.plan]) }, "The plan that was approved");
  return banner(
    "warn",
    "Nothing was changed: the plan had gone stale",
    h("p", earlier, ` no longer covers what the script would do. ${what}`, expiry),
  );
}
