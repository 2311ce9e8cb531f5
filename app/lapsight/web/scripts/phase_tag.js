// A phase's colour with its number, which tells phases apart where names don't fit or ink is grey.

import { inkOn } from "./colours.js";
import { el } from "./dom.js";

export const phaseNumber = (colours, name) => `P${Object.keys(colours.phases).indexOf(name) + 1}`;

export function phaseStyle(colours, name) {
  return { "--colour": colours.phases[name], color: inkOn(colours.phases[name]) };
}

export function phaseTag(colours, name) {
  const attributes = { style: phaseStyle(colours, name), "aria-hidden": "true" };
  return el("span.swatch.tag", attributes, phaseNumber(colours, name));
}
