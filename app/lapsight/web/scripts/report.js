// The report: headline figures, phase durations against other operations, and time with each tool.

import { card, el, fill, swatch } from "./dom.js";
import { percent, share, span, ticks, words } from "./format.js";

export function reportCards({ corrections }) {
  const element = el("div.report");
  const render = () => {
    const { report, corrected } = corrections;
    fill(
      element,
      figures(report, corrected),
      report.phases.length > 0 && phaseChart(report),
      toolChart(report),
    );
  };
  corrections.addEventListener("report", render);
  render();
  return element;
}

const total = (intervals) => intervals.reduce((sum, [start, end]) => sum + end - start, 0);

function figures(report, corrected) {
  const { duration_s, reference, idle_s, out_of_body, gaps, tools } = report;
  const figure = (label, value, note) =>
    el("div", {}, el("dt", {}, label), el("dd", {}, value), el("dd.muted", {}, note));
  const times = (count) => (count === 1 ? "once" : `${count} times`);
  const used = tools.filter((tool) => tool.seconds > 0);
  return el(
    "dl.card.figures",
    {},
    figure(
      "Duration",
      span(duration_s),
      reference && `reference median ${span(reference.median_s)}`,
    ),
    figure("No tool in view", span(idle_s), `${percent(idle_s / duration_s)} of the recording`),
    figure(
      "Outside the body",
      span(total(out_of_body)),
      out_of_body.length ? times(out_of_body.length) : "never",
    ),
    gaps.length > 0 && figure("Damaged video", span(total(gaps)), "not analysed"),
    figure("Tools used", `${used.length} of ${tools.length}`, null),
    report.phases.length > 0 &&
      figure(
        "Phases",
        corrected ? "Corrected" : "From the model",
        corrected ? "by a reviewer" : "no corrections",
      ),
  );
}

/** Rows of label, marks and value over one time axis. Marks get a function from seconds to width. */
function chart(longest, rows) {
  const scale = (seconds) => share(seconds, longest);
  const axis = ticks(longest, 4).map((time) =>
    el("span", { style: { left: scale(time) } }, time ? span(time) : "0"),
  );
  const line = ({ name, colour, marks, value, note }) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, swatch(colour), words(name)),
      el("td", {}, el("div.marks", {}, marks(scale))),
      el("td.value", {}, value, el("small.muted", {}, note)),
    );
  const foot = el(
    "tr",
    { "aria-hidden": "true" },
    el("td"),
    el("td", {}, el("div.scale", {}, axis)),
    el("td"),
  );
  return el("table.chart", {}, el("tbody", {}, rows.map(line)), el("tfoot", {}, foot));
}

function phaseChart({ phase_totals, colours }) {
  const others = (phase) => phase.reference?.durations_s ?? [];
  const longest = Math.max(
    1,
    ...phase_totals.flatMap((phase) => [phase.seconds, ...others(phase)]),
  );
  const rows = phase_totals.map((phase) => {
    const { name, seconds, reference, partial } = phase;
    const colour = colours.phases[name];
    const marks = (scale) => [
      seconds > 0 && el("span.bar", { style: { width: scale(seconds), "--colour": colour } }),
      others(phase).map((duration) => el("span.dot", { style: { left: scale(duration) } })),
      reference && el("span.median", { style: { left: scale(reference.median_s) } }),
    ];
    const note = reference
      ? `longer than ${percent(reference.percentile / 100)}`
      : partial && "partly recorded";
    return { name, colour, marks, value: seconds ? span(seconds) : "not seen", note };
  });
  const legend = el(
    "p.legend.muted",
    {},
    el("span", {}, el("span.dot"), "One reference operation"),
    el("span", {}, el("span.median"), "Their median"),
  );
  return card(
    "Time in each phase",
    chart(longest, rows),
    phase_totals.some((phase) => phase.reference) && legend,
  );
}

function toolChart({ tools, colours, phases }) {
  const longest = Math.max(1, ...tools.map((tool) => tool.seconds));
  const rows = tools.map(({ name, seconds, seconds_by_phase, intervals }) => {
    const pieces = phases.length
      ? Object.entries(seconds_by_phase).map(([phase, time]) => [
          phase,
          time,
          colours.phases[phase],
        ])
      : [[name, seconds, colours.tools[name]]];
    const marks = (scale) =>
      pieces
        .filter(([, time]) => time > 0)
        .map(([label, time, colour]) =>
          el("span.bar", {
            title: `${words(label)}, ${span(time)}`,
            style: { width: scale(time), "--colour": colour },
          }),
        );
    const note = seconds > 0 && `${intervals.length} ${intervals.length === 1 ? "use" : "uses"}`;
    return {
      name,
      colour: colours.tools[name],
      marks,
      value: seconds ? span(seconds) : "not seen",
      note,
    };
  });
  const legend =
    phases.length > 0 &&
    el("p.legend.muted", {}, "Bars are split by phase, in the phases' colours.");
  return card("Time with each tool", chart(longest, rows), legend);
}
