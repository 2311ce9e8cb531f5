// Trades a key for a cookie that scripts can't read. The page keeps no copy of the key.

import { requestJson } from "./api.js";
import { el, fill } from "./dom.js";

const WRONG_KEY =
  "That key is not known here. Check it, or ask whoever runs Lapsight for a new one.";

/** Resolves with the session once a key is accepted. */
export function signIn(root) {
  return new Promise((resolve) => {
    const key = el("input", { type: "password", autocomplete: "current-password", required: true });
    const failure = el("p.failure", { role: "alert" });

    async function onsubmit(event) {
      event.preventDefault();
      const text = key.value.trim();
      // A header can't carry other characters, and no key has them.
      if (!/^[ -~]+$/.test(text)) return fill(failure, WRONG_KEY);
      try {
        const headers = { Authorization: `Bearer ${text}` };
        resolve(await requestJson("v1/session", { method: "POST", headers }));
      } catch (error) {
        fill(failure, error.status === 401 ? WRONG_KEY : error.message);
      }
    }

    fill(
      root,
      el(
        "form.card.narrow",
        { onsubmit },
        el("h1", {}, "Sign in"),
        el("p.muted", {}, "Paste the key that you were given for this service."),
        el("label.field", {}, "Access key", key),
        failure,
        el("button.primary", {}, "Sign in"),
      ),
    );
    key.focus();
  });
}
