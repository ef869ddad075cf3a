// @ts-check
// Where a chore fails: for which objects, and at which lines of its files.

/** @import {ChoreDetail, Failure, Problem, Query, RunSummary} from "../types.js" */
import { h } from "../dom.js";
import { place } from "../format.js";
import { href, setQuery } from "../route.js";
import { subjectOf } from "./attention.js";
import { languageOf, listing } from "./code.js";
import { choices, nothing, prose, when } from "./widgets.js";

const LISTED_FAILURES = 5;
const VERSIONS = [
  ["", "Latest edit"],
  ["running", "Last good"],
];

/** @param {ChoreDetail} chore @param {RunSummary | undefined} past The latest real failure of a chore that is healthy. */
export function failureCard({ name, health, failing, failingCount, pause }, past) {
  if (health !== "failing") {
    const link = past && h("a", { href: href(["runs", past.id]) }, "A run failed ", when(past.startedAt));
    return link && !pause && h("p.muted.past", "Nothing is failing now. ", link, ".");
  }
  const item = (/** @type {Failure} */ failure) =>
    h(
      "li.bad",
      { key: failure.trigger + subjectOf(failure) },
      h(
        "div.title",
        h("a.name", { href: href(["runs", failure.run]) }, subjectOf(failure)),
        h("span.muted", "began ", when(failure.since)),
      ),
      h("p.cause", failure.file && h("code.place", place(failure)), prose(failure.message)),
    );
  const unlisted = failingCount - LISTED_FAILURES;
  const more = h(
    "a.more",
    { href: href(["runs"], { chore: name, status: "failed" }) },
    `and ${unlisted.toLocaleString("en")} more`,
  );
  return h(
    "section.card.failing",
    h("header.card-head", h("h2.ink.bad", "Failing for")),
    h("ul.concerns", failing.slice(0, LISTED_FAILURES).map(item)),
    unlisted > 0 && more,
  );
}

/** One for each line. A line number means nothing in another version of the file. @param {ChoreDetail} chore */
function failureMarks({ failing, version }) {
  const byLine = Map.groupBy(
    failing.filter((failure) => failure.version === version),
    place,
  );
  return [...byLine.values()].map(([{ file, line, message, run }]) => {
    const link = h("a", { href: href(["runs", run]) }, "Open the run");
    return { file, line, tone: "bad", text: message, link };
  });
}

/**
 * @param {ChoreDetail & {brokenFiles: Record<string, string>, problems: Problem[], loaded: {script: string} | null}} chore
 * @param {Query} query
 */
export function sources(chore, query) {
  const { loaded, brokenFiles, loadError, problems } = chore;
  const isEdit = Boolean(loadError) && (query.version !== "running" || !loaded);
  const files = isEdit ? brokenFiles : (loaded?.files ?? {});
  const problemMarks = (isEdit || !loadError ? problems : []).map(({ file, line, severity, message }) => {
    return { file, line, tone: severity === "error" ? "bad" : "warn", text: message };
  });
  const marks = [...(isEdit ? [] : failureMarks(chore)), ...problemMarks];
  const rank = (/** @type {string} */ file) => (file === loaded?.script ? 0 : languageOf(file) === "rhai" ? 1 : 2);
  const names = Object.keys(files).sort((a, b) => rank(a) - rank(b));
  const blamed = marks.filter((mark) => mark.tone === "bad").map((mark) => mark.file);
  const file = [query.file, blamed[0], names[0]].find((wanted) => wanted && names.includes(wanted));
  const tabs = names.map((each) => [each, [each, blamed.includes(each) && h("span.dot.bad")]]);
  // The type that is inferred for the options of `listing` allows no marks.
  const options = /** @type {any} */ ({ label: file, marks: marks.filter((mark) => mark.file === file) });
  const setter = (/** @type {string} */ key) => (/** @type {string} */ chosen) => setQuery({ [key]: chosen });
  return h(
    "section.card.sources",
    h(
      "header.card-head",
      choices("File", tabs, file, setter("file")),
      loadError && loaded && choices("Version", VERSIONS, query.version, setter("version")),
    ),
    file ? listing(files[file], languageOf(file), options) : nothing("Its files can't be read."),
  );
}
