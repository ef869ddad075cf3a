// @ts-check
// A script's last value, however large.

/** @import {Run} from "../types.js" */
/** @import {Fold} from "./fold.js" */
import { saveFile } from "../api.js";
import { h } from "../dom.js";
import { yamlLines } from "../format.js";
import { snippet } from "./code.js";
import { clipped } from "./fold.js";
import { card, icon } from "./widgets.js";

const FIRST_LINES = 200;

/**
 * JSON would show the line ends within a text as `\n`.
 * @param {unknown} result
 * @param {string} json
 * @returns {[string[], string]} The lines, and their language.
 */
function linesOf(result, json) {
  if (typeof result === "string" && result.includes("\n")) return [result.split("\n"), "text"];
  return json.includes("\\n") ? [yamlLines("result:", result), "yaml"] : [json.split("\n"), "json"];
}

/** @param {Run} run @param {Fold} fold */
export function resultCard({ id, result }, fold) {
  const json = JSON.stringify(result, null, 2);
  const [lines, language] = linesOf(result, json);
  const isCut = lines.length > FIRST_LINES || lines.some((line) => clipped(line) !== line);
  const onclick = () => saveFile(new Blob([json]), `result-${id}.json`);
  const show = (/** @type {string[]} */ some) =>
    h(
      "div.scrolls",
      { tabindex: 0, role: "region", "aria-label": "Result" },
      snippet(some.map(clipped).join("\n"), language),
    );
  return card(
    "Result",
    isCut && h("button.button.small", { onclick }, icon("download"), "Save all of it"),
    fold("result", lines, FIRST_LINES, "line", show),
  );
}
