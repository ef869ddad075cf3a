// @ts-check
// Compares two texts line by line.

const CONTEXT_LINES = 3;
/** Past this many pairs of lines, the part that differs is shown as replaced whole. */
const MAX_PAIRS = 4_000_000;

/** @typedef {{tag: "same" | "del" | "ins" | "gap", text: string}} DiffRow */

/** @type {(tag: DiffRow["tag"], lines: string[]) => DiffRow[]} */
const tagged = (tag, lines) => lines.map((text) => ({ tag, text }));

/**
 * The lines that differ, with a few around them. A `gap` stands for the others.
 * @param {string} oldText
 * @param {string} newText
 */
export function lineDiff(oldText, newText) {
  const [before, after] = [oldText.split("\n"), newText.split("\n")];
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const middle = (/** @type {string[]} */ lines) => lines.slice(head, lines.length - tail);
  return withGaps([
    ...tagged("same", before.slice(0, head)),
    ...aligned(middle(before), middle(after)),
    ...tagged("same", before.slice(before.length - tail)),
  ]);
}

/**
 * Follows the longest common subsequence.
 * @param {string[]} before
 * @param {string[]} after
 */
function aligned(before, after) {
  if (before.length * after.length > MAX_PAIRS) return [...tagged("del", before), ...tagged("ins", after)];
  const common = Array.from({ length: before.length + 1 }, () => new Uint16Array(after.length + 1));
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      common[i][j] = before[i] === after[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  /** @type {DiffRow[]} */
  const rows = [];
  let [i, j] = [0, 0];
  while (i < before.length && j < after.length) {
    if (before[i] === after[j]) {
      rows.push({ tag: "same", text: before[i] });
      [i, j] = [i + 1, j + 1];
    } else if (common[i + 1][j] >= common[i][j + 1]) rows.push({ tag: "del", text: before[i++] });
    else rows.push({ tag: "ins", text: after[j++] });
  }
  return [...rows, ...tagged("del", before.slice(i)), ...tagged("ins", after.slice(j))];
}

/** @param {DiffRow[]} rows */
function withGaps(rows) {
  const isNearChange = (/** @type {number} */ index) =>
    rows.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some((row) => row.tag !== "same");
  /** @type {DiffRow[]} */
  const shown = [];
  let skipped = 0;
  rows.forEach((row, index) => {
    if (isNearChange(index)) {
      skipped = 0;
      shown.push(row);
      return;
    }
    if (skipped++ > 0) shown.pop();
    shown.push({ tag: "gap", text: `${skipped} unchanged ${skipped === 1 ? "line" : "lines"}` });
  });
  return shown;
}
