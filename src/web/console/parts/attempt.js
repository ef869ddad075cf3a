// @ts-check
// A run or a plan that this page has asked for, from the request to its record or its refusal.

/** @import {App, Content, Query, Refusal, Run} from "../types.js" */
import { get, run } from "../api.js";
import { h } from "../dom.js";
import { capitalized } from "../format.js";
import { href } from "../route.js";
import { isUncertain } from "./dialog.js";
import { recordDrawer, recordHeading } from "./record.js";
import { banner, prose, refusalBanner } from "./widgets.js";

/** @param {App} app @param {string} chore */
export function attempter(app, chore) {
  const drawRecord = recordDrawer(app.draw);
  /** @type {{isBusy?: boolean, isReal?: boolean, record?: Run, error?: Refusal}} */
  let state = {};

  /** @param {typeof state} next */
  function show(next) {
    state = next;
    app.draw();
    document.querySelector(".attempt")?.firstElementChild?.scrollIntoView({ block: "nearest" });
    document.querySelector(".attempt [role=alert]")?.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {string[]} path
   * @param {Query} query
   * @param {string | undefined} body
   */
  async function start(path, query, body) {
    if (state.isBusy) return;
    const isReal = query.mode === "real";
    show({ isBusy: true, isReal });
    const key = isReal ? crypto.getRandomValues(new BigUint64Array(2)).join("-") : undefined;
    try {
      show({ isReal, record: await run(path, { ...query, key }, body) });
    } catch (error) {
      show({ isReal, error: /** @type {Refusal} */ (error) });
    }
    app.reload();
  }

  /** A request that the browser has repeated is answered before its run has ended. */
  async function follow() {
    const { record } = state;
    if (record?.status !== "running" && record?.status !== "pending") return;
    const latest = await get(["runs", record.id]).catch(() => record);
    if (state.record === record && latest.status !== record.status) state = { ...state, record: latest };
  }

  /** @param {Refusal} error */
  function refusal(error) {
    if (!isUncertain(error)) {
      return refusalBanner(error.status === 422 ? "The script doesn't compile" : "Not started", error);
    }
    if (!state.isReal) return refusalBanner("No plan", error);
    const runs = h("a", { href: href(["runs"], { chore }) }, "Look at its runs");
    return banner(
      "bad",
      "It may have run",
      h("p", prose(capitalized(error.message)), ". ", runs, " before you try again."),
    );
  }

  /** @param {(record: Run) => Content} caveat Why the record is not about what the page now shows. */
  function draw(caveat) {
    const { isBusy, isReal, record, error } = state;
    const close = h("button.button.small", { onclick: () => show({}) }, "Close");
    const content = [
      isBusy && h("div.card.loading.inline", { role: "status" }, h("span.spinner"), isReal ? "Running…" : "Planning…"),
      error && refusal(error),
      record && [recordHeading(record, close), caveat(record), drawRecord(record)],
    ];
    return (isBusy || error || record) && h("section.attempt", { class: record && "record" }, content);
  }

  return {
    start,
    follow,
    draw,
    state: () => state,
    refuse: (/** @type {string} */ message) => show({ error: { status: 400, message } }),
  };
}
