// @ts-check
// The fields that a change touches, and two versions of a file side by side.

/** @import {FieldChange} from "../types.js" */
/** @import {DiffRow} from "../line-diff.js" */
/** @import {Fold} from "./fold.js" */
import { h } from "../dom.js";
import { yamlLines } from "../format.js";
import { lineDiff } from "../line-diff.js";
import { clipped } from "./fold.js";

const FIRST_LINES = 60;

/** @param {DiffRow} row */
const line = ({ tag, text }) => h(tag === "del" || tag === "ins" ? tag : `div.${tag}`, clipped(text));

/**
 * @param {FieldChange} field
 * @returns {DiffRow[]}
 */
function rowsOf(field) {
  const label = `${field.path || "value"}:`;
  if (typeof field.old === "string" && typeof field.new === "string" && (field.old + field.new).includes("\n")) {
    const indented = lineDiff(field.old, field.new).map((row) => ({ ...row, text: `  ${row.text}` }));
    return [{ tag: "same", text: `${label} |` }, ...indented];
  }
  /** @type {(key: "old" | "new", tag: DiffRow["tag"]) => DiffRow[]} */
  const side = (key, tag) =>
    key in field ? yamlLines(label, field[key]).map((/** @type {string} */ text) => ({ tag, text })) : [];
  return [...side("old", "del"), ...side("new", "ins")];
}

/**
 * @param {string} name
 * @param {FieldChange[]} fields
 * @param {Fold} fold
 */
export function fieldDiff(name, fields, fold) {
  const rows = fields.flatMap(rowsOf);
  return rows.length > 0 && fold(name, rows, FIRST_LINES, "line", (some) => h("div.diff", some.map(line)));
}

/**
 * @param {string} file
 * @param {string} before
 * @param {string} after
 * @param {Fold} fold
 */
export function sideBySide(file, before, after, fold) {
  /** @type {DiffRow[][]} */
  const blocks = [];
  const kindOf = (/** @type {DiffRow} */ row) => (row.tag === "ins" ? "del" : row.tag);
  for (const row of lineDiff(before, after)) {
    const last = blocks.at(-1);
    if (last && kindOf(last[0]) === kindOf(row) && last.length < FIRST_LINES) last.push(row);
    else blocks.push([row]);
  }
  const pair = (/** @type {DiffRow[]} */ rows) => {
    const without = (/** @type {string} */ tag) => h("div.diff", rows.filter((row) => row.tag !== tag).map(line));
    return h("div.pair", { class: kindOf(rows[0]) !== "del" && "alike" }, without("ins"), without("del"));
  };
  return fold(file, blocks, FIRST_LINES, "part", (some) => some.map(pair));
}
