// @ts-check
// A chore's last hour, minute by minute: changes rise from the line, and failures hang beneath it.

/** @import {Minute} from "../types.js" */
import { h } from "../dom.js";
import { count, daemonNow } from "../format.js";

const MINUTES = 60;
const MINUTE_MS = 60_000;
const [ABOVE, BELOW] = [20, 8];
/** So that one change in a quiet hour doesn't look like a runaway. */
const LEAST_SCALE = 10;

/**
 * @param {Minute[]} activity
 * @param {string | null} knownSince The daemon has counted nothing before it came to lead.
 */
export function activityChart(activity, knownSince) {
  const now = Math.floor(daemonNow() / MINUTE_MS);
  const placeOf = (/** @type {string} */ time) =>
    Math.min(MINUTES - 1, MINUTES - 1 - (now - Math.floor(Date.parse(time) / MINUTE_MS)));
  const firstKnown = knownSince ? Math.max(0, placeOf(knownSince)) : MINUTES;
  /** @typedef {"writes" | "deletes" | "failures"} Measure */
  const peak = (/** @type {Measure} */ key) => Math.max(0, ...activity.map((minute) => minute[key]));
  const total = (/** @type {Measure} */ key) => activity.reduce((sum, minute) => sum + minute[key], 0);
  /** @type {(key: Measure, scale: number, reach: number) => unknown} */
  const bars = (key, scale, reach) => {
    const bar = (/** @type {Minute} */ minute) => {
      const length = Math.sign(reach) * Math.max(1.5, (Math.abs(reach) * minute[key]) / Math.max(scale, LEAST_SCALE));
      return `M${placeOf(minute.start)} 0h.8v${length.toFixed(1)}h-.8z`;
    };
    return h("path", {
      key,
      class: key,
      d: activity
        .filter((minute) => minute[key])
        .map(bar)
        .join(""),
    });
  };
  const span = firstKnown > 0 ? `${MINUTES - firstKnown} min` : "1 h";
  const caption = !knownSince
    ? "Only the leader knows"
    : [
        count(total("writes"), "change"),
        total("failures") > 0 && `, ${total("failures").toLocaleString("en")} failed`,
        ` in ${span}`,
      ];
  const label = `At most ${count(peak("writes"), "change")} and ${count(peak("failures"), "failure")} in a minute`;
  const drawing = h(
    "svg.chart",
    {
      viewBox: `0 ${-ABOVE} ${MINUTES} ${ABOVE + BELOW}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
    },
    h("title", label),
    h("path.unknown", { d: `M0 0H${firstKnown}` }),
    h("path.known", { d: `M${firstKnown} 0H${MINUTES}` }),
    bars("writes", peak("writes"), -ABOVE),
    bars("deletes", peak("writes"), -ABOVE),
    bars("failures", peak("failures"), BELOW),
  );
  return h("figure.activity", drawing, h("figcaption.muted", caption));
}

export const chartLegend = () =>
  h("div.legend", h("span.writes", "Writes"), h("span.deletes", "Deletes"), h("span.failures", "Failures"));
