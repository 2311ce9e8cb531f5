// Puts a finished operation's parts together, around one playhead and one report.

import { Corrections } from "./corrections.js";
import { el } from "./dom.js";
import { exportsCard } from "./exports.js";
import { listenToKeys, shortcutsHelp } from "./keys.js";
import { phaseList } from "./phase_list.js";
import { player } from "./player.js";
import { Playhead } from "./playhead.js";
import { reportCards } from "./report.js";
import { timeline } from "./timeline.js";

export function review(job, signal) {
  const corrections = new Corrections(job);
  const playhead = new Playhead(corrections);
  const parts = { colours: job.report.colours, signal, job, corrections, playhead };
  const { element, actions } = player(parts);
  listenToKeys(parts, actions);
  return [
    el("div.viewer", {}, element, phaseList(parts)),
    el("section.card", { "aria-label": "Timeline" }, timeline(parts), shortcutsHelp()),
    reportCards(parts),
    exportsCard(parts),
  ];
}
