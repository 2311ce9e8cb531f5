// The phases in order: a table of contents that turns into the editor for corrections.

import { el, fill, select } from "./dom.js";
import { clock, span, words } from "./format.js";
import { phaseTag } from "./phase_tag.js";
import { rename, startPhase } from "./segments.js";

export function phaseList({ colours, corrections, playhead }) {
  const element = el("section.card.side", { "aria-label": "Phases" });
  const choices = corrections.report.phase_totals.map(({ name }) => [name, words(name)]);
  let rows = [];

  function entry(segment) {
    const source = segment.corrected ? "corrected" : "by the model";
    const details = `${span(segment.end_s - segment.start_s)} · ${source}`;
    return el(
      "button.entry",
      { onclick: () => playhead.seek(segment.start_s) },
      phaseTag(colours, segment.name),
      el("span.name", {}, words(segment.name), el("small.muted", {}, details)),
      el("span.muted", {}, clock(segment.start_s)),
    );
  }

  function editor(segment, index) {
    const attributes = {
      "aria-label": `Phase from ${clock(segment.start_s)}`,
      "data-key": `name-${index}`,
      onkeydown: openBeforeChoosing,
      onchange: (event) =>
        corrections.apply(rename(corrections.segments, index, event.target.value)),
    };
    return el(
      "div.entry",
      {},
      phaseTag(colours, segment.name),
      select(attributes, choices, segment.name),
      el("button.quiet", { onclick: () => playhead.seek(segment.start_s) }, clock(segment.start_s)),
    );
  }

  function tools() {
    const onchange = (event) =>
      corrections.apply(startPhase(corrections.segments, playhead.time, event.target.value));
    const prompt = "Start a phase at the playhead";
    const action = (text, enabled, onclick) =>
      el("button", { onclick, disabled: !enabled, "data-key": text }, text);
    const state = corrections.saving ? "Saving…" : corrections.corrected ? "Saved." : "";
    return [
      el("p.muted", {}, "Rename a phase here, or drag its boundary on the timeline."),
      select(
        { "aria-label": prompt, "data-key": "start", onchange, onkeydown: openBeforeChoosing },
        [["", `${prompt}…`], ...choices],
        "",
      ),
      el(
        "div.actions",
        {},
        el("span.muted", { role: "status" }, state),
        action("Undo", corrections.canUndo, () => corrections.undo()),
        action("Back to the model's", corrections.corrected, () =>
          corrections.apply(corrections.report.model_phases),
        ),
      ),
    ];
  }

  const list = el("ol.entries");

  function render() {
    const { editing, segments } = corrections;
    const onclick = () => corrections.toggleEditing();
    const toggle = editing
      ? el("button.primary", { onclick, "data-key": "edit" }, "Done")
      : el("button", { onclick, "data-key": "edit" }, "Correct");
    rows = segments.map((segment, index) =>
      el("li", {}, (editing ? editor : entry)(segment, index)),
    );
    fill(header, el("h2", {}, "Phases"), segments.length > 0 && toggle);
    fill(
      list,
      segments.length ? rows : el("li.muted", {}, "No phase was found in this recording."),
    );
    fill(footer, editing && tools());
    mark();
  }

  function mark() {
    const current = rows[playhead.segmentIndex];
    if (!current || current.ariaCurrent) return;
    for (const row of rows) row.ariaCurrent = row === current ? "true" : null;
    // Not `scrollIntoView`, which would move the page too; and not from under someone's hand.
    if (list.matches(":hover, :focus-within")) return;
    list.scrollTop = current.offsetTop - (list.clientHeight - current.clientHeight) / 2;
  }

  const [header, footer] = [el("header.heading"), el("div.tools")];
  corrections.addEventListener("change", render);
  playhead.addEventListener("move", mark);
  render();
  return fill(element, header, list, footer);
}

/** On a closed list each arrow or letter is a choice, which would save a phase on the way past it. */
function openBeforeChoosing(event) {
  const chooses =
    /^(Arrow.*|Page.*|Home|End|\S)$/.test(event.key) && !event.ctrlKey && !event.metaKey;
  if (!chooses || !event.target.showPicker || event.target.matches(":open")) return;
  event.preventDefault();
  event.target.showPicker();
}
