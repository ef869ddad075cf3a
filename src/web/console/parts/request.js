// @ts-check
// The buttons that plan and run a chore. Each request names the version and the mode that the person was shown.

/** @import {App, ChoreDetail, Content, Query, Refusals, Run} from "../types.js" */
/** @import {Control} from "./controls.js" */
import { h } from "../dom.js";
import { count } from "../format.js";
import { attempter } from "./attempt.js";
import { editor, snippet } from "./code.js";
import { ask } from "./dialog.js";
import { expectsObject, planPicker } from "./plan-picker.js";
import { banner, card, prose } from "./widgets.js";

/** @param {ChoreDetail} chore @param {string} body */
function confirmRun(chore, body) {
  const { name, version, dryRun, loaded, loadError } = chore;
  const { limits = { writes: 0, deletes: 0 }, approval } = loaded ?? {};
  const effect = dryRun
    ? "It is in dry run, so this run only plans. Nothing is changed."
    : `This is a real run. Within its permissions, it may make up to ${count(limits.writes, "write")} and ${count(limits.deletes, "delete")}.`;
  return ask(
    { title: `Run ${name} now?`, action: "Run" },
    h("p", effect),
    !dryRun && approval && h("p", "It plans first, and a plan that is over its threshold waits for approval."),
    h("p", "The version ", h("code", version), loadError ? " runs, since the latest edit is not live." : " runs."),
    expectsObject(chore) && h("p", prose("A run on request has no `event.object`, which this script may expect.")),
    body && [h("p", "It gets this body:"), snippet(body, "json")],
  );
}

/** @param {ChoreDetail} chore @param {Run} record */
function caveat({ version, editVersion, loadError }, record) {
  const ofVersion = [record.dryRun ? "This plan is" : "This run was", " of the version ", h("code", record.version)];
  if (record.version === editVersion)
    return banner("plan", "Of the held edit", h("p", ofVersion, ", which is not live."));
  if (record.version !== version) {
    return banner("warn", "Out of date", h("p", ofVersion, ". The chore is now ", h("code", version), "."));
  }
  return loadError && banner("warn", "Not of the latest edit", h("p", ofVersion, ", the last good one."));
}

/** @param {App} app @param {string} name */
export function requester(app, name) {
  const attempt = attempter(app, name);
  let state = { body: "", isBodyOpen: false, isPickerOpen: false };
  const update = (/** @type {Partial<typeof state>} */ changes) => {
    state = { ...state, ...changes };
    app.draw();
  };

  /** The body is sent whether or not its field is open. @param {ChoreDetail} chore @param {boolean} isPlan */
  async function request(chore, isPlan) {
    const body = state.body.trim();
    try {
      if (body) JSON.parse(body);
    } catch (error) {
      update({ isBodyOpen: true });
      return attempt.refuse(`the body is not JSON: ${/** @type {Error} */ (error).message}`);
    }
    if (attempt.state().isBusy || !(isPlan || (await confirmRun(chore, body)))) return;
    const query = {
      version: chore.version,
      mode: isPlan || chore.dryRun ? "plan" : "real",
      dryRun: isPlan ? "true" : "",
    };
    await attempt.start(["chores", name, "run"], query, body);
  }

  /** @param {Query} query @param {string} [body] */
  const plan = (query, body) => attempt.start(["chores", name, "plan"], query, body);

  /** @type {(chore: ChoreDetail, refusals: Refusals) => Control[]} */
  function controls(chore, refusals) {
    const [{ body, isBodyOpen, isPickerOpen }, { isBusy }] = [state, attempt.state()];
    const off = chore.loaded ? refusals.run : "no version has loaded";
    const planning = expectsObject(chore)
      ? { isExpanded: isPickerOpen, onclick: () => update({ isPickerOpen: !isPickerOpen }) }
      : { isBusy, onclick: () => request(chore, true) };
    const onBody = () => update({ isBodyOpen: !isBodyOpen });
    const isHeld = chore.pause && !chore.dryRun && "the chore is paused";
    return [
      { text: body.trim() ? "Body (set)" : "Body", symbol: "body", off, isExpanded: isBodyOpen, onclick: onBody },
      { text: "Plan", symbol: "plan", off, ...planning },
      {
        text: "Run",
        symbol: "play",
        look: "primary",
        off: off ?? isHeld,
        isBusy,
        onclick: () => request(chore, false),
      },
    ];
  }

  /** @param {ChoreDetail} chore @returns {Content} */
  function draw(chore) {
    const { body, isBodyOpen, isPickerOpen } = state;
    const options = {
      label: "JSON body",
      placeholder: '{"key": "value"}',
      change: (/** @type {string} */ text) => update({ body: text }),
      submit: () => request(chore, true),
    };
    const hint = h("span.muted", prose("Optional JSON. The script gets it as `event.body`."));
    return [
      isBodyOpen && card("Body", hint, editor(body, "json", options)),
      isPickerOpen &&
        planPicker(chore, (query, object) => plan({ ...query, version: chore.version }, object), options.submit),
      attempt.draw((record) => caveat(chore, record)),
    ];
  }

  const planEdit = (/** @type {string} */ version) => plan({ edit: "true", version });
  return { controls, draw, planEdit, follow: attempt.follow };
}
