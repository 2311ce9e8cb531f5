// The review's keyboard shortcuts, and the list of them.

import { el } from "./dom.js";

const HELP = [
  [["Space"], "Play or pause"],
  [["←", "→"], "5 seconds back or on; 1 minute with Shift"],
  [["P", "N"], "Previous or next phase"],
  [["1", "9"], "That tool's next use; the previous with Shift"],
  [["B", "H"], "Boxes; heat maps"],
];

export function listenToKeys({ signal, corrections, playhead }, player) {
  function actionFor({ key, code, shiftKey, target }) {
    const digit = /^(?:Digit|Numpad)([1-9])$/.exec(code)?.[1];
    const tool = corrections.report.tools[digit - 1];
    if (tool) return () => playhead.toUse(tool, shiftKey ? -1 : 1);
    const step = shiftKey ? 60 : 5;
    return {
      // Space presses whichever control has the focus.
      " ": target.closest("button, input, summary") ? null : player.togglePlay,
      arrowleft: () => playhead.seek(playhead.time - step),
      arrowright: () => playhead.seek(playhead.time + step),
      p: () => playhead.toPhase(-1),
      n: () => playhead.toPhase(1),
      b: player.toggleBoxes,
      h: player.toggleHeatmaps,
    }[key.toLowerCase()];
  }

  function onKey(event) {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const action = !event.target.closest("select, dialog") && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  }

  document.addEventListener("keydown", onKey, { signal });
  document.addEventListener("click", releaseFocus, { signal });
}

/** After a click on a phase or a tool, Space should play, not press that button again. */
function releaseFocus({ target, detail }) {
  if (detail > 0) target.closest(":is(.viewer, .timeline) :is(button, input)")?.blur();
}

export function shortcutsHelp() {
  const rows = HELP.map(([keys, effect]) => [
    el(
      "dt",
      {},
      keys.map((key, index) => [index > 0 && (key === "9" ? "–" : " "), el("kbd", {}, key)]),
    ),
    el("dd", {}, effect),
  ]);
  return el("details.shortcuts", {}, el("summary", {}, "Keyboard shortcuts"), el("dl", {}, rows));
}
