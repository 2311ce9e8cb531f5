// A modal question.

import { el } from "./dom.js";

/** Resolves with the chosen key of `answers`, or "" on Cancel. `tone` styles the last answer. */
export function ask(heading, content, answers, tone = "primary") {
  const buttons = Object.entries(answers).map(([value, text]) => el("button", { value }, text));
  buttons.at(-1).classList.add(tone);
  const form = el(
    "form.actions",
    { method: "dialog" },
    el("button", { value: "" }, "Cancel"),
    buttons,
  );
  const dialog = el("dialog", { "aria-label": heading }, el("h2", {}, heading), content, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}
