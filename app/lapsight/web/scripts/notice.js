// The one place where the page says that something went wrong.

import { el, fill } from "./dom.js";

export function showNotice(message) {
  const dismiss = el("button.quiet", { onclick: clearNotice }, "Dismiss");
  fill(document.getElementById("notice"), el("p", {}, message), dismiss);
}

export function clearNotice() {
  fill(document.getElementById("notice"));
}
