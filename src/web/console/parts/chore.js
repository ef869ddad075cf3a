// What the overview, a chore's page and the scratchpad all say about a chore.

import { h } from "../dom.js";
import { capitalized, count, mebibytes } from "../format.js";
import { badge, facts, icon, nothing, prose, when } from "./widgets.js";

export const stateBadges = (chore) => [
  chore.health === "failing" && badge("failing"),
  (chore.state !== "active" || chore.health !== "failing") && badge(chore.state),
  chore.pending.length > 0 && badge("awaiting approval", "warn"),
  chore.dryRun && badge("dry run"),
  chore.loadError && chore.state !== "invalid" && badge(chore.held ? "edit held" : "load error", "bad"),
];

/** A trigger in plain words, and for a watch, its health. `detailed` adds why it waits and its last event. */
export function triggerLine(trigger, detailed) {
  const { kind, description, waiting, objects, lastEvent } = trigger;
  const watching = kind === "watch" && !waiting && objects !== null;
  const health = [
    waiting &&
      h("span.health.warn", { title: waiting }, h("span.dot"), detailed ? h("span", prose(waiting)) : "waiting"),
    watching && h("span.health.good", h("span.dot"), count(objects, "object")),
    detailed && lastEvent && h("span.health", "last event ", when(lastEvent)),
  ];
  return h("li.trigger", icon(kind), h("div", h("span.words", capitalized(description)), health));
}

function resourceGrant({ cluster, resource, verbs, namespaces, names }) {
  const scope = [
    namespaces ? `in ${namespaces.join(", ")}` : "in all namespaces",
    names && `named ${names.join(", ")}`,
    cluster && `on cluster ${cluster}`,
  ];
  return { target: resource, verbs, scope: scope.filter(Boolean).join(", ") };
}

function urlGrant({ url, methods, credential }) {
  return { target: url, verbs: methods, scope: credential && `with credential ${credential}` };
}

const groups = (items, key) => [...Map.groupBy(items, (item) => JSON.stringify(key(item))).values()];

const verbTone = (verb) => (/^delete$/i.test(verb) ? "bad" : /^(get|list|watch|head)$/i.test(verb) ? "" : "warn");

/** Each target once for a scope, and targets with the same rights together. */
export function permissionList({ resources, urls }) {
  const grants = [...resources.map(resourceGrant), ...urls.map(urlGrant)];
  if (!grants.length) return nothing("None. Every call to a cluster or a URL is denied.");
  const merged = groups(grants, ({ target, scope }) => [target, scope]).map((same) => ({
    ...same[0],
    verbs: [...new Set(same.flatMap((grant) => grant.verbs))],
  }));
  const row = (alike) =>
    h(
      "li",
      h(
        "div",
        alike.map((grant) => h("code.target", grant.target)),
      ),
      h(
        "div.verbs",
        alike[0].verbs.map((verb) => badge(verb, verbTone(verb))),
        h("span.muted", alike[0].scope),
      ),
    );
  return h("ul.grants", groups(merged, ({ verbs, scope }) => [verbs, scope]).map(row));
}

export const limitList = ({ timeout, memoryBytes, writes, deletes }) =>
  facts([
    ["Timeout", timeout],
    ["Memory", mebibytes(memoryBytes)],
    ["Writes", writes.toLocaleString?.("en") ?? JSON.stringify(writes)],
    ["Deletes", deletes.toLocaleString?.("en") ?? JSON.stringify(deletes)],
  ]);
