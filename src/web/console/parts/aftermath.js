// @ts-check
// What follows a failed run: whether it is retried, whether its chore still fails so, and its recording.

/** @import {App, Chore, Refusal, Run, RunSummary} from "../types.js" */
import { download, get } from "../api.js";
import { h } from "../dom.js";
import { absolute, daemonNow } from "../format.js";
import { href } from "../route.js";
import { buttons, whyOff } from "./controls.js";
import { card, prose, when } from "./widgets.js";

const UNRETRIED = ["http", "hook", "validate", "mutate", "convert"];

/** @param {Run} run @param {Chore | null} chore */
function retryWords({ retry, event, paused }, chore) {
  if (paused && !UNRETRIED.includes(event))
    return "A pause ended it. It is made again after the resume, if it is still due.";
  if (retry?.never) return ["It is not retried: ", prose(retry.never), "."];
  if (!retry?.at) return UNRETRIED.includes(event) ? "It is not retried: its caller got the failure." : null;
  if (!chore) return "It is not retried: its chore has been removed.";
  if (chore.pause || chore.state === "suspended") return `It is not retried while its chore is ${chore.state}.`;
  if (Date.parse(retry.at) > daemonNow()) return ["It is retried ", when(retry.at), ", or sooner after an edit."];
  return `Its retry was due at ${absolute(retry.at)}.`;
}

/** @param {Run} run @param {Chore | null} chore */
export function aftermath(run, chore) {
  const isOfObject = run.object && !UNRETRIED.includes(run.event);
  const same = chore?.failing.find(
    ({ trigger, object }) =>
      trigger === run.trigger &&
      (!isOfObject || (object?.name === run.object?.name && object?.namespace === run.object?.namespace)),
  );
  const latest = same && same.run !== run.id && h("a", { href: href(["runs", same.run]) }, "See the latest attempt.");
  const isOver = chore && !same && !run.dryRun && !run.paused && chore.failingCount === chore.failing.length;
  const lines = [
    retryWords(run, chore),
    same && h("span.ink.bad", "It still fails. That began ", when(same.since), ". ", latest),
    isOver && "The chore does not count as failing for this now.",
  ].filter(Boolean);
  return (
    lines.length > 0 &&
    card(
      "What follows",
      null,
      lines.map((line) => h("p.padded", line)),
    )
  );
}

/** @param {App} app */
export function recordingOffer(app) {
  /** @type {RunSummary | null | undefined} */
  let twin;
  /** @type {Refusal | undefined} */
  let refusal;

  /** The daemon always keeps the recording of the first run with each error. @param {Run} run */
  async function load({ chore, error, hasRecording }) {
    if (hasRecording || twin !== undefined) return;
    const { items } = await get(["runs"], { chore, status: "failed", limit: 60, summary: true });
    const isAlike = (/** @type {RunSummary} */ other) =>
      other.error?.line === error?.line && other.error?.kind === error?.kind;
    twin = items.findLast((/** @type {RunSummary} */ other) => other.hasRecording && isAlike(other)) ?? null;
  }

  /** @param {Run} run @param {string | null} off */
  function draw({ id, chore, hasRecording }, off) {
    if (!hasRecording) {
      const link = twin && h("a", { href: href(["runs", twin.id]) }, "Another run that failed at this line has one.");
      return card("Recording", null, h("p.padded.muted", "The daemon holds none of this run. ", link));
    }
    const onclick = async () => {
      refusal = await download(["runs", id, "recording"], `${chore}-${id}.test.yaml`).catch((error) => error);
      app.draw();
    };
    const controls = [{ text: "Download the recording", symbol: "download", off, onclick }];
    return card(
      "Recording",
      null,
      h(
        "p.padded.muted",
        prose("What this run saw, as a test. Save it beside the script and replay it offline with `kubechore test`."),
      ),
      h(
        "div.padded.stack",
        buttons(controls),
        whyOff(controls),
        refusal && h("p.ink.bad", { role: "alert" }, prose(refusal.message)),
      ),
    );
  }

  return { load, draw };
}
