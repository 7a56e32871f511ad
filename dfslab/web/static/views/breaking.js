// The buttons that break things. Only a live cluster that is all on one machine has them.

import { h } from "../lib/dom.js";

const LABELS = {
  kill: "Kill",
  pause: "Pause",
  start: "Start",
  resume: "Resume",
  restart: "Restart",
  wipe: "Wipe the disk",
  corrupt: "Flip a bit on",
};

const isStopped = (process) => process === "stopped" || process === "wiped";

/** What can be done to a daemon or a rack whose processes are in these states. */
export function switches(page, target, states, more = []) {
  if (!page.source.isLocal) return null;
  const actions = [
    !states.every(isStopped) && "kill",
    states.some(isStopped) && "start",
    states.includes("paused") ? "resume" : states.includes("running") && "pause",
  ];
  const buttons = [...actions.filter(Boolean), ...more].map((action) =>
    actButton(page, { action, target }, LABELS[action]),
  );
  return h(".switches", null, buttons);
}

export function actButton(page, act, text = `${LABELS[act.action]} ${act.target}`) {
  const name = `${LABELS[act.action]} ${act.target}`;
  const onclick = () => page.perform(`${name}…`, () => page.source.act(act));
  return h("button", { key: name, class: act.action, "aria-label": name, onclick }, text);
}
