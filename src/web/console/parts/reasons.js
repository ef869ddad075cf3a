// @ts-check
// Finds what a script has said about each object: the log lines, or else the entries of its result, that name it.

/** @import {ObjectRef, Run} from "../types.js" */

const MAX_REASONS = 3;
const MAX_RESULT_DEPTH = 4;
const NAMING_KEYS = new Set(["name", "namespace", "resource"]);

/** @typedef {{text: string, namespace: unknown}} Mention */

/** A 64-bit integer is raw JSON, which has no other way to become text. @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {Record<string, unknown>} fields */
const described = (fields) =>
  Object.entries(fields)
    .filter(([key, value]) => !NAMING_KEYS.has(key) && !(value instanceof Object))
    .map(([key, value]) => `${key}: ${asText(value)}`);

/**
 * @param {Run} run
 * @returns {(object: ObjectRef) => string[]}
 */
export function reasonsOf({ changes, logs, result }) {
  const names = new Set(changes.map((change) => "name" in change && change.name));
  /** @type {Map<string, Mention[]>[]} */
  const [logged, returned] = [new Map(), new Map()];
  /** @type {(index: Map<string, Mention[]>, name: string, parts: string[], namespace: unknown) => void} */
  const note = (index, name, parts, namespace) => {
    if (!names.has(name) || !parts.length) return;
    const mentions = index.get(name) ?? [];
    mentions.push({ text: parts.join(" · "), namespace });
    index.set(name, mentions);
  };

  for (const { message, fields = {} } of logs) {
    const text = [message, ...Object.values(fields).filter((value) => typeof value === "string")].join(" ");
    for (const word of new Set(text.match(/\w[\w./-]*\w|\w/g))) {
      const [name, parent] = word.split("/").reverse();
      const isNamespace = parent && changes.some((change) => "name" in change && change.namespace === parent);
      note(logged, name, [message, ...described(fields)], fields.namespace ?? (isNamespace ? parent : undefined));
    }
  }

  /** @type {(value: any, depth: number) => void} */
  const visit = (value, depth) => {
    // A whole object, as a write returns it, gives no reason.
    if (!(value instanceof Object) || depth > MAX_RESULT_DEPTH || "apiVersion" in value) return;
    if (typeof value.name === "string") note(returned, value.name, described(value), value.namespace);
    for (const [key, inner] of Object.entries(value)) {
      if (names.has(key)) note(returned, key, inner instanceof Object ? described(inner) : [asText(inner)], undefined);
      visit(inner, depth + 1);
    }
  };
  visit(result, 0);

  return ({ name, namespace }) =>
    (logged.get(name) ?? returned.get(name) ?? [])
      .filter((mention) => (mention.namespace ?? namespace) === namespace)
      .slice(0, MAX_REASONS)
      .map((mention) => mention.text);
}
