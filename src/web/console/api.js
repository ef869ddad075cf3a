// The HTTP API. Paths are relative, so a proxy may add a prefix.

import { token } from "./session.js";

const READ_TIMEOUT_MS = 20_000;
// A resume waits up to 20 s for a rehearsal.
const ACTION_TIMEOUT_MS = 35_000;
// The daemon pings every five seconds.
const SILENCE_MS = 12_000;

/** A refusal, or status 0 when there was no answer. */
class ApiError extends Error {
  constructor(status, message, problems = []) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
}

/** A query string of the entries that have a value. */
export function queryString(query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return text && `?${text}`;
}

async function send(path, query, options, bearer = token.get()) {
  if (!/^[!-~]+$/.test(bearer)) throw new ApiError(401, "a token is printable ASCII with no spaces");
  const url = `v1/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;
  try {
    return await fetch(url, { ...options, headers: { Authorization: `Bearer ${bearer}` } });
  } catch {
    throw new ApiError(0, "the daemon doesn't answer");
  }
}

async function readJson(response) {
  const text = await response.text().catch(() => "");
  // Scripts have 64-bit integers, which a JavaScript number would round.
  const exact = (_, value, raw) => (raw?.source && Math.abs(value) >= 2 ** 53 ? JSON.rawJSON(raw.source) : value);
  try {
    return /[:,[]-?\d{16}/.test(text) ? JSON.parse(text, exact) : JSON.parse(text);
  } catch {
    throw new ApiError(0, `the answer (HTTP ${response.status}) is not from the daemon, or was cut off`);
  }
}

const refusal = (response, { error }) =>
  new ApiError(response.status, error?.message ?? `HTTP ${response.status}`, error?.problems);

async function accepted(response) {
  if (!response.ok) throw refusal(response, await readJson(response));
  return response;
}

const read = async (path, query) => accepted(await send(path, query, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }));

export const get = async (path, query) => readJson(await read(path, query));

/** Whether the daemon turns this token away. */
export const isRefused = (bearer) =>
  send(["status"], {}, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }, bearer).then(
    (response) => response.status === 401,
    (error) => error.status === 401,
  );

export async function post(path, query, body) {
  const signal = AbortSignal.timeout(ACTION_TIMEOUT_MS);
  return readJson(await accepted(await send(path, query, { method: "POST", body, signal })));
}

/** Starts a run and returns its record, whether it succeeded or failed. */
export async function run(path, query, body) {
  const response = await send(path, query, { method: "POST", body });
  const answer = await readJson(response);
  if (!answer.id) throw refusal(response, answer);
  return answer;
}

export const download = async (path, name) => saveFile(await (await read(path)).blob(), name);

export function saveFile(blob, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Calls `changed` whenever the daemon has news, until the stream ends, falls silent or is aborted. */
export async function listen(controller, changed) {
  let silence;
  const heard = () => {
    clearTimeout(silence);
    silence = setTimeout(() => controller.abort(), SILENCE_MS);
  };
  try {
    heard();
    const response = await accepted(await send(["stream"], { summary: true }, { signal: controller.signal }));
    const reader = response.body.getReader();
    while (!(await reader.read()).done) {
      heard();
      changed();
    }
  } finally {
    clearTimeout(silence);
  }
}
