// Asks for a token.

import { h } from "../dom.js";
import { capitalized } from "../format.js";
import { brand } from "../parts/frame.js";
import { banner, prose } from "../parts/widgets.js";

export function signIn(refusal, startSession) {
  const onsubmit = (event) => {
    event.preventDefault();
    startSession(event.target.elements.token.value.trim());
  };
  const form = h(
    "form.card",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "See what ran, what it changed and what runs next."),
    refusal && banner("bad", "Not signed in", h("p", prose(capitalized(refusal)))),
    h("label", { for: "token" }, "Token"),
    h("input", { id: "token", name: "token", type: "password", autocomplete: "off", required: true }),
    h("button.button.primary", "Sign in"),
    h(
      "p.muted.help",
      prose(
        "Use the token that the daemon printed, the one in its `--token-file`, or one from `kubectl create token`.",
      ),
    ),
  );
  return h("main.sign-in", h("div.brand", brand()), form);
}
