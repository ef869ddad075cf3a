// @ts-check
// An edit that its rehearsal holds, beside the version that runs.

/** @import {App, ChoreDetail, Content, Refusals, Run} from "../types.js" */
import { get, post } from "../api.js";
import { cache } from "../cache.js";
import { h } from "../dom.js";
import { place } from "../format.js";
import { buttons, whyOff } from "./controls.js";
import { ask, awaited, sentence, tellRefusal } from "./dialog.js";
import { sideBySide } from "./diff.js";
import { folder } from "./fold.js";
import { recordDrawer } from "./record.js";
import { card, nothing, statusIcon } from "./widgets.js";

const MAX_AGE_MS = 30_000;

/**
 * @typedef {{file: string, name: string, line: number | null, failure: string | null}} Test
 * @typedef {{version: string, files: Record<string, string>, findings: {tests: Test[], plan: Run | null} | null}} Edit
 */

/** @param {App} app @param {ChoreDetail} chore @param {Edit} edit */
async function accept(app, { name, loadError }, { version }) {
  const agreed = await ask(
    { title: `Let this edit of ${name} go live?`, action: "Accept", isDangerous: true },
    h("p", "The version ", h("code", version), " then runs for real, although its rehearsal objects."),
    loadError && sentence(loadError.message),
  );
  const error = agreed && (await awaited(app, "Accepting…", post(["chores", name, "accept"], { version }))).error;
  if (error) tellRefusal(error);
}

/** @param {Test} test */
const testRow = (test) =>
  h(
    "li",
    h("div.title", statusIcon(test.failure ? "failed" : "succeeded"), test.name, h("code.muted", place(test))),
    test.failure && h("p.message.ink.bad", test.failure),
  );

/** @param {App} app @param {(version: string) => void} planEdit */
export function heldEdit(app, planEdit) {
  const [remembered, fold, drawPlan] = [cache(MAX_AGE_MS), folder(app.draw), recordDrawer(app.draw)];

  /** @param {ChoreDetail} chore @returns {Promise<Edit | null>} */
  const load = async ({ name, held, editVersion, loadError }) =>
    held ? remembered([editVersion, loadError], () => get(["chores", name, "edit"])) : null;

  /** @param {ChoreDetail} chore @param {Edit} edit */
  function files({ loaded, version }, edit) {
    const running = loaded?.files ?? {};
    const changed = Object.keys({ ...running, ...edit.files }).filter((file) => running[file] !== edit.files[file]);
    const heads = h(
      "div.pair.heads",
      h("div", loaded ? `Running: ${version}` : "No version runs"),
      h("div", `Held: ${edit.version}`),
    );
    const one = (/** @type {string} */ file) => [
      h("h3.list-head", h("code", file)),
      sideBySide(file, running[file] ?? "", edit.files[file] ?? "", fold),
    ];
    return card("What it changes", null, heads, changed.map(one));
  }

  /** @type {(chore: ChoreDetail, edit: Edit, refusals: Refusals) => Content} */
  function draw(chore, edit, refusals) {
    const { tests, plan } = edit.findings ?? {};
    const controls = [
      {
        text: "Plan the edit",
        symbol: "plan",
        look: "small",
        off: refusals.run,
        onclick: () => planEdit(edit.version),
      },
      {
        text: "Accept",
        symbol: "succeeded",
        look: "small",
        off: refusals.approve,
        onclick: () => accept(app, chore, edit),
      },
    ];
    const noTests = tests ? "No test was run." : "The rehearsal has not been finished.";
    return h(
      "section.record.held",
      h("header.record-head", h("h2", "The held edit"), buttons(controls)),
      whyOff(controls),
      files(chore, edit),
      card("Its tests", null, tests?.length ? h("ul.plain.tests", tests.map(testRow)) : nothing(noTests)),
      h("h3", "The plan of its rehearsal"),
      plan
        ? drawPlan(plan)
        : h("div.card", nothing("The rehearsal stopped before its dry run. Plan the edit to see one.")),
    );
  }

  return { load, draw };
}
