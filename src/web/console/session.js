// @ts-check
// The token and the scratchpad's draft. They live only as long as a tab does, and a new tab gets the token from an open one.

const TOKEN_KEY = "kubechore.token";
const DRAFT_KEY = "kubechore.draft";
const SIGN_OUT_KEY = "kubechore.signedOut";

const tabs = new BroadcastChannel(`kubechore ${location.pathname}`);

/** This tab's storage. A tab that was on another site during a sign-out got no message, so it looks for the mark of one. */
function storage() {
  const latest = localStorage.getItem(SIGN_OUT_KEY);
  if (latest !== null && sessionStorage.getItem(SIGN_OUT_KEY) !== latest) {
    sessionStorage.clear();
    sessionStorage.setItem(SIGN_OUT_KEY, latest);
  }
  return sessionStorage;
}

export const draft = {
  get: () => storage().getItem(DRAFT_KEY),
  set: (/** @type {string} */ text) => storage().setItem(DRAFT_KEY, text),
};

export const token = {
  get: () => storage().getItem(TOKEN_KEY),
  set: (/** @type {string} */ value) => storage().setItem(TOKEN_KEY, value),
  forget: () => storage().removeItem(TOKEN_KEY),
  signOutEverywhere: () => localStorage.setItem(SIGN_OUT_KEY, new Date().toISOString()),

  /** @param {() => void} changed Is called when another tab has signed this one in or out. */
  shareWithTabs(changed) {
    tabs.onmessage = ({ data }) => {
      if (data.wanted && token.get()) tabs.postMessage({ token: token.get() });
      if (!data.token || token.get()) return;
      token.set(data.token);
      changed();
    };
    addEventListener("storage", (event) => event.key === SIGN_OUT_KEY && changed());
    // The browser has kept this page as it was, with all that it showed.
    addEventListener("pageshow", (event) => event.persisted && changed());
    if (!token.get()) tabs.postMessage({ wanted: true });
  },
};
