// Pieces that several views share. Each colour comes with a word or a sign.

import { h } from "./dom.js";
import { linkTo } from "./route.js";
import { byName } from "./text.js";

export const SIGNS = { good: "✓", plain: "·", warn: "!", bad: "✕" };

const TONES = {
  good: ["live", "running", "succeeded", "active"],
  warn: [
    ...["stale", "paused", "retiring", "full", "killed", "lost", "waiting"],
    ...["none active", "leader", "candidate", "pre-vote", "follower", "no vote", "no data"],
  ],
  bad: ["dead", "stopped", "failing", "failed", "wiped", "silent", "bad disk"],
};

export const toneOf = (state) =>
  Object.keys(TONES).find((t) => TONES[t].includes(state)) ?? "plain";

export const isHalted = (process) => ["stopped", "paused", "wiped"].includes(process);

const signOf = (state) => (state === "running" ? "▸" : SIGNS[toneOf(state)]);

export function badge(state, words = state, sign = signOf(state)) {
  return h(
    "span.badge",
    { class: toneOf(state) },
    h("span", { "aria-hidden": "true" }, sign),
    h("span.words", null, words),
  );
}

export const link = (changes, ...children) => h("a", { href: linkTo(changes) }, children);

export const note = (text) => h("p.note", null, text);

export function panel(title, extras, ...children) {
  return h("section.panel", null, h("header", null, h("h2", null, title), extras), children);
}

/** Draws the answer to one of a view's questions, once it has come. */
export function answered(answer, draw) {
  if (!answer) return note("Loading…");
  return answer.error ? h("p.note.problem", null, answer.error) : draw(answer.value);
}

export function meter(fraction, label) {
  const fill = h("span", { style: `width: ${100 * Math.min(1, fraction)}%` });
  return h("span.meter", { role: "img", "aria-label": label, title: label }, fill);
}

export function table(headings, rows) {
  const heading = (text) => h("th", { class: text[0] === ">" && "amount" }, text.replace(">", ""));
  const head = h("thead", null, h("tr", null, headings.map(heading)));
  return h("table.plain", null, head, h("tbody", null, rows));
}

/** `[[rack, nodes], ...]`, in the order that people count them. */
export function racksOf(frame) {
  const nodes = frame.nodes.toSorted((a, b) => byName(a.rack, b.rack) || byName(a.name, b.name));
  return [...Map.groupBy(nodes, (node) => node.rack)];
}

/** A replica or fragment of the chunk that has this place in its file, counted from 0. */
export function chip(place, state, label = "") {
  const sign = { stale: "?", damaged: "✕" }[state];
  const marks = [label && h("small", null, label), sign && h("span.sign", null, sign)];
  return chipWith([h("span", null, place + 1), marks], place, state, label);
}

export function chipWith(content, place, state, label) {
  const kind = { D: "data", P: "parity" }[label[0]];
  const what = kind ? `, ${kind} fragment ${label}` : "";
  const props = {
    class: kind ? `${state} ${kind}` : state,
    "data-kind": label.slice(0, 1),
    style: `--hue: ${(place * 137.5 + 215) % 360}`,
    title: `chunk ${place + 1}${what}: ${state}`,
  };
  return h("span.chip", props, content);
}

/** A chunk's replicas and fragments. Only a fragment has a `label`. */
export function piecesOf({ holders, fragments, replica }) {
  const whole = Object.entries(holders).map(([node, state]) => ({ node, state, replica }));
  return [...whole, ...fragments];
}

/** `[[node, chip], ...]` for each piece of a chunk. */
export const chipsOf = (chunk, place, draw = chip) =>
  piecesOf(chunk).map(({ node, state, label }) => [node, draw(place, state, label)]);
