// Each view's address is in the fragment, which never reaches a server or its logs.

import { queryString } from "./api.js";

export const href = (path, query) => `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const decode = (part) => {
    try {
      return decodeURIComponent(part);
    } catch {
      return part;
    }
  };
  return { path: path.split("/").filter(Boolean).map(decode), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Changes filters in the address, without a new entry in the browser's history. */
export function setQuery(changes) {
  const { path, query } = currentRoute();
  history.replaceState(history.state, "", href(path, { ...query, ...changes }));
  // At once, so that a box which shows a filter never lags behind what is typed.
  dispatchEvent(new Event("querychange"));
}

/** The token of a sign-in link, which is then wiped from the address. A link that names no page leads to `otherwise`. */
export function takeLinkToken(otherwise) {
  const found = location.hash.match(/^(.*?)[#?&]token=([^&]+)(.*)$/s);
  if (!found) return null;
  const [, page, text, rest] = found;
  history.replaceState(null, "", page ? page + (page.includes("?") ? rest : rest.replace("&", "?")) : otherwise);
  return new URLSearchParams(`token=${text.replaceAll("+", "%2B")}`).get("token");
}
