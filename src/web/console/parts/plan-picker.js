// @ts-check
// Asks what to plan on, for a chore whose script expects an object.

/** @import {Chore, Query, Trigger} from "../types.js" */
import { h } from "../dom.js";
import { card, icon } from "./widgets.js";

const WEBHOOKS = ["validate", "mutate", "convert"];

/** @param {Chore} chore */
export const expectsObject = ({ triggers }) => triggers.some(({ kind }) => kind === "watch" || WEBHOOKS.includes(kind));

/** @param {string} label @param {string} name @param {string[]} values */
const picker = (label, name, values) =>
  h(
    "select",
    { name, "aria-label": label },
    values.map((value) => h("option", { key: value }, value)),
  );

/**
 * @param {string} action
 * @param {(values: Record<string, string>) => void} submit
 * @param {unknown[]} fields
 */
function form(action, submit, ...fields) {
  const onsubmit = (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, String(value).trim()])));
  };
  return h("form.plan-on", { key: action, onsubmit }, fields, h("button.button", icon("plan"), action));
}

/**
 * @param {Chore} chore
 * @param {(query: Query, body?: string) => void} plan
 * @param {() => void} planRequest
 */
export function planPicker({ triggers }, plan, planRequest) {
  const resources = [...new Set(triggers.flatMap((trigger) => trigger.resource ?? []))];
  const webhooks = triggers.filter((/** @type {Trigger} */ { kind }) => WEBHOOKS.includes(kind));
  const input = { required: true, autocomplete: "off", spellcheck: "false" };
  const watches = resources.length > 0 && [
    form(
      "Plan on all",
      () => plan({}),
      h("span.muted", "Every object that it watches, and each cron and startup trigger."),
    ),
    form(
      "Plan on this one",
      ({ resource, name }) => plan({ object: `${resource}/${name}` }),
      picker("Resource", "resource", resources),
      h("input", { ...input, name: "name", "aria-label": "Object", placeholder: "NAMESPACE/NAME, or NAME" }),
    ),
  ];
  const review =
    webhooks.length > 0 &&
    form(
      "Plan on this object",
      ({ object, ...query }) => plan(query, object),
      h("textarea", {
        ...input,
        name: "object",
        rows: 6,
        "aria-label": "Manifest",
        placeholder: "Paste an object, as YAML or JSON",
      }),
      picker(
        "Trigger",
        "trigger",
        webhooks.map((trigger) => trigger.name),
      ),
      webhooks.some(({ kind }) => kind === "convert") &&
        h("input", { name: "toVersion", "aria-label": "To version", placeholder: "To version, such as v2" }),
    );
  const request = form("Plan a request", planRequest, h("span.muted", "A run on request, which has no object."));
  return card("Plan on…", null, watches, review, request);
}
