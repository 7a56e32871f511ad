// Ways for a keyboard to jump to each part of a view: buttons that come first, and the key /.

import { h, patch } from "./dom.js";

const PARTS = "main :is(section.panel, section[aria-label])";
const CONTROLS = "a[href], button:enabled, input:not([type=file]), select, [tabindex='0']";

const parts = () => [...document.querySelectorAll(PARTS)].filter(firstControlIn);

const firstControlIn = (part) => part.querySelector(CONTROLS);

export function drawSkips() {
  const button = (part) => {
    const name = part.getAttribute("aria-label") ?? part.querySelector("h2").textContent;
    return h("button", { onclick: () => firstControlIn(part).focus() }, `Skip to: ${name}`);
  };
  patch(document.getElementById("skips"), parts().map(button));
}

/** From the last part, or from outside them all, it goes to the first. */
export function skipToNextPart() {
  const all = parts();
  const next = all[all.findLastIndex((part) => part.contains(document.activeElement)) + 1];
  if (all.length) firstControlIn(next ?? all[0]).focus();
}
