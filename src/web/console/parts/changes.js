// @ts-check
// A run's changes as a review: a summary, the deletes, then the other writes by object, each with the script's reasons.

/** @import {Change, Content, HttpChange, ObjectChange, Run} from "../types.js" */
/** @import {Fold} from "./fold.js" */
import { h } from "../dom.js";
import { capitalized, count, objectName } from "../format.js";
import { costOf, costWords, isDelete, isState, targetOf, verbOf } from "./cost.js";
import { fieldDiff } from "./diff.js";
import { clipped } from "./fold.js";
import { reasonsOf } from "./reasons.js";
import { badge, card, nothing, objectLink, prose, searchBox } from "./widgets.js";

const FIRST_OBJECTS = 50;
const FIRST_KINDS = 8;
/** With more deletes than this, what each object held is folded away, so that the names stand together. */
const OPEN_DELETES = 3;
const SEARCHABLE_FROM = 10;

/** @typedef {{change: Change, index: number}} Placed */

/** @param {Change} change */
const toneOf = (change) => (isDelete(change) ? "bad" : verbOf(change) === "create" ? "good" : "info");

/** What kinds of change there are, and where. @param {Change[]} changes @param {Fold} fold */
function tally(changes, fold) {
  const kindOf = (/** @type {Change} */ change) =>
    `${verbOf(change)} ${"method" in change ? URL.parse(change.url)?.host : change.resource}`;
  const kinds = [...Map.groupBy(changes, kindOf)].sort(([, a], [, b]) => +isDelete(b[0]) - +isDelete(a[0]));
  const row = (/** @type {[string, Change[]]} */ [kind, alike]) => {
    const namespaces = [...new Set(alike.map((change) => "namespace" in change && change.namespace).filter(Boolean))];
    const where = namespaces.length > 3 ? count(namespaces.length, "namespace") : namespaces.join(", ");
    const number = badge(alike.length.toLocaleString("en"), toneOf(alike[0]));
    return h("li", number, h("code", kind), where && h("span.muted", `in ${where}`));
  };
  return fold("kinds", kinds, FIRST_KINDS, "kind", (some) => h("ul.kinds", some.map(row)));
}

/** @param {ObjectChange} change */
const objectFlags = ({ created, uncertain, unverified }) => [
  created && badge("created", "good"),
  uncertain && h("span.badge.warn", { title: "The API server gave no clear answer." }, "may have happened"),
  unverified &&
    h("span.badge.warn", { title: "It builds on an earlier planned write, so nothing has checked it." }, "unverified"),
];

/** @param {ObjectChange} change */
const objectTitle = (change) => [
  h("span.muted", change.resource),
  objectLink(change, h("code.target", objectName(change))),
];

/** @param {HttpChange} change @param {boolean} dryRun */
const httpTitle = ({ url, status }, dryRun) => [
  h("code.target.url", url),
  h("span.muted", status ? `answered ${status}` : dryRun ? "not sent" : "no answer"),
];

/**
 * @param {Run} run
 * @param {Fold} fold
 * @param {{text: string, change: (text: string) => void}} search
 * @returns {Content}
 */
export function changesReview(run, fold, search) {
  const { changes, dryRun, error, omittedChanges } = run;
  const none =
    error && !run.survey ? "It failed before any change." : dryRun ? "It would change nothing." : "It changed nothing.";
  if (!changes.length) return h("div.card", nothing(none));
  const [cost, reasons, novel] = [costOf(run), reasonsOf(run), new Set(run.replaces?.newChanges)];

  /** @type {(placed: Placed, isFirst: boolean) => Content} */
  const one = ({ change, index }, isFirst) => {
    const head = [badge(verbOf(change), toneOf(change)), novel.has(index) && badge("new in this plan", "warn")];
    if ("method" in change) {
      const body = change.body !== undefined && fieldDiff(`${index}`, [{ path: "body", new: change.body }], fold);
      return [h("div.change-head", head, httpTitle(change, dryRun)), body];
    }
    const diff = fieldDiff(`${index}`, change.diff, fold);
    const isFolded = diff && isDelete(change) && cost.deletes > OPEN_DELETES;
    return [
      h("div.change-head", head, objectTitle(change), objectFlags(change)),
      isFirst && !isState(change) && reasons(change).map((text) => h("p.why", clipped(text))),
      change.beyondUndo && h("p.why.warn", "Beyond undo: ", prose(change.beyondUndo)),
      isFolded ? h("details", h("summary", "What it held"), diff) : diff,
    ];
  };

  /** @type {(title: string, placed: Placed[]) => Content} */
  const section = (title, placed) => {
    const objects = [...Map.groupBy(placed, ({ change }) => targetOf(change)).values()];
    const block = (/** @type {Placed[]} */ group) =>
      h(
        "div.change",
        { key: group[0].index },
        group.map((each, place) => one(each, place === 0)),
      );
    const list = fold(title, objects, FIRST_OBJECTS, "object", (some) => some.map(block));
    return placed.length > 0 && card(title, h("span.muted", placed.length.toLocaleString("en")), list);
  };

  const wanted = search.text.trim().toLowerCase();
  const shown = changes.map((change, index) => ({ change, index }));
  const found = shown.filter(({ change }) => targetOf(change).toLowerCase().includes(wanted));
  const groups = Object.groupBy(found, ({ change, index }) =>
    novel.has(index) ? "novel" : isState(change) ? "state" : isDelete(change) ? "deletes" : "writes",
  );
  const summary = card(
    `${dryRun ? "Planned" : "Made"}: ${cost.writes ? costWords(cost) : "only changes to its state"}`,
    (changes.length >= SEARCHABLE_FROM || search.text) && searchBox("Find a change", search.text, search.change),
    tally(
      changes.filter((change) => !isState(change)),
      fold,
    ),
    omittedChanges ? nothing(`${capitalized(count(omittedChanges, "more change"))} did not fit in this record.`) : null,
    !found.length && nothing("No change matches."),
  );
  return [
    summary,
    section("New since the last plan", groups.novel ?? []),
    section("Deletes", groups.deletes ?? []),
    section(cost.deletes ? "Other writes" : "Writes", groups.writes ?? []),
    section("State", groups.state ?? []),
  ];
}
