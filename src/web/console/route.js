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
  location.replace(href(path, { ...query, ...changes }));
}

/** The token of a sign-in link, which is then wiped from the address. */
export function takeLinkToken() {
  const found = location.hash.match(/^#token=(.+)$/);
  if (!found) return null;
  history.replaceState(null, "", href([]));
  return new URLSearchParams(`token=${found[1].replaceAll("+", "%2B")}`).get("token");
}
