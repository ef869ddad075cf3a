// Numbers, times and values as people read them.

let skewMs = 0;

/** Countdowns follow the daemon's clock, which is the one that fires the chores. */
export function syncClock(daemonTime) {
  const skew = Date.parse(daemonTime) - Date.now();
  skewMs = Math.abs(skew) > 2000 ? skew : 0;
}

export const daemonNow = () => Date.now() + skewMs;

export const count = (n, noun) => `${n.toLocaleString?.("en") ?? JSON.stringify(n)} ${noun}${n === 1 ? "" : "s"}`;

export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

function span(seconds) {
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return hours ? `${days}d ${hours}h` : `${days}d`;
  if (hours) return minutes ? `${hours}h ${minutes}m` : `${hours}h`;
  if (minutes) return minutes < 10 && seconds % 60 ? `${minutes}m ${seconds % 60}s` : `${minutes}m`;
  return `${seconds}s`;
}

export function relative(time) {
  const seconds = Math.round((Date.parse(time) - daemonNow()) / 1000);
  if (seconds === 0) return "now";
  return seconds > 0 ? `in ${span(seconds)}` : `${span(-seconds)} ago`;
}

export function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 1000) return `${ms} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : span(Math.round(ms / 1000));
}

const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const DAY = { weekday: "short", day: "numeric", month: "short", timeZoneName: "short" };
const dayAndTime = new Intl.DateTimeFormat("en-GB", { ...DAY, ...CLOCK });
const exactTime = new Intl.DateTimeFormat("en-GB", { ...CLOCK, fractionalSecondDigits: 3 });

export const absolute = (time) => dayAndTime.format(new Date(time));

export const clock = (time) => exactTime.format(new Date(time));

export const mebibytes = (bytes) => `${+(bytes / 2 ** 20).toFixed(1)} MiB`;

export const place = ({ file, line }) => (line ? `${file}:${line}` : file);

export const objectName = ({ cluster, namespace, name }) =>
  [namespace && `${namespace}/`, name, cluster && ` on ${cluster}`].filter(Boolean).join("");

const isNested = (value) => value instanceof Object && Object.keys(value).length > 0;

function scalar(value) {
  const plain = typeof value === "string" && /^[a-z_/][\w./@-]*$/i.test(value) && !/^(true|false|null)$/i.test(value);
  return plain ? value : JSON.stringify(value);
}

/** `label: value` as lines of YAML, the way that Kubernetes users see objects. */
export function yamlLines(label, value) {
  const indent = (lines) => lines.map((line) => `  ${line}`);
  if (typeof value === "string" && value.includes("\n")) return [`${label} |`, ...indent(value.split("\n"))];
  if (!isNested(value)) return [`${label} ${scalar(value)}`];
  const inner = Array.isArray(value)
    ? value.flatMap((item) => yamlLines("-", item))
    : Object.entries(value).flatMap(([key, item]) => yamlLines(`${scalar(key)}:`, item));
  return label === "-" ? [`- ${inner[0]}`, ...indent(inner.slice(1))] : [label, ...indent(inner)];
}
