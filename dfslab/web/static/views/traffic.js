// Replicas on the move, as the NameNode ordered them in the last few seconds.
//
// Within a rack they go down its right side as round dots. Between racks they go up the left side
// and over the top as squares, which is the costly way. No wire crosses a card.

import { h, patch } from "../lib/dom.js";
import { countOf } from "../lib/text.js";

const MAX_FLOWS = 36;
const LABELS = { within: "within a rack", across: "across racks", inbound: "from a client" };

function flowsOf({ frame, lines, source }) {
  const rackOf = new Map(frame.nodes.map((node) => [node.name, node.rack]));
  const flows = new Map();
  for (const line of lines) {
    if (!line.source || line.time < frame.time - source.afterglowS) continue;
    const [from, to] = [rackOf.has(line.source) ? line.source : "client", line.nodes[0]];
    if (from === to || !rackOf.has(to)) continue;
    const isWithin = rackOf.get(from) === rackOf.get(to);
    const kind = from === "client" ? "inbound" : isWithin ? "within" : "across";
    const key = `${from} ${to}`;
    if (!flows.has(key)) flows.set(key, { key, from, to, kind, writes: 0, copies: 0 });
    flows.get(key)[line.kind === "CopyOrdered" ? "copies" : "writes"] += 1;
  }
  return [...flows.values()];
}

/** What is arriving at each node, in words. */
export function arrivals(page) {
  const byNode = Map.groupBy(flowsOf(page), (flow) => flow.to);
  return new Map([...byNode].map(([node, flows]) => [node, tally(flows)]));
}

function tally(flows) {
  const total = (what) => flows.reduce((sum, flow) => sum + flow[what], 0);
  const counts = [
    [total("writes"), "write"],
    [total("copies"), "copy", "copies"], // To repair, balance or convert.
  ];
  return counts
    .filter(([amount]) => amount)
    .map((count) => countOf(...count))
    .join(", ");
}

export function trafficKey(page) {
  const flows = flowsOf(page);
  const entry = ([kind, label]) => {
    const d = "M0 8H52";
    const sample = [h("path.wire", { d }), h("path.flow", { class: kind, d })];
    return h(
      "li",
      { class: kind },
      h("svg", { viewBox: "0 0 52 16", "aria-hidden": "true" }, sample),
      label,
      h("b", null, tally(flows.filter((flow) => flow.kind === kind))),
    );
  };
  return h("ul.key", { "aria-label": "Replicas on the move" }, Object.entries(LABELS).map(entry));
}

/** Runs after the room is fitted, since it needs to know where the nodes are. */
export function drawTraffic(page) {
  const canvas = document.querySelector(".traffic");
  const origin = canvas.getBoundingClientRect();
  const box = (element) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    return { x: left - origin.left, y: top - origin.top, width, height };
  };
  const ends = new Map();
  for (const element of document.querySelectorAll("[data-node]")) {
    const rack = element.closest(".rack");
    ends.set(element.dataset.node, { ...box(element), rack: rack && box(rack) });
  }
  const arrows = () => {
    const [room, first] = [".racks", ".rack"].map((part) => box(document.querySelector(part)));
    const gutter = box(document.querySelector(".node")).x - first.x;
    const network = { room, gutter, spine: first.y - room.y, trunk: first.x - room.x };
    canvas.style.setProperty("--mark", `${Math.round(0.38 * gutter)}px`);
    return flows.map((flow) => arrow(flow, ends.get(flow.from), ends.get(flow.to), network));
  };
  const flows = flowsOf(page).slice(-MAX_FLOWS);
  patch(canvas, flows.length ? arrows() : []);
}

function arrow({ key, kind }, from, to, network) {
  const points = (kind === "within" ? wayWithin : wayAcross)(from, to, network);
  const d = `M${points.join("L")}`;
  const reach = 0.36 * network.gutter * (kind === "within" ? 1 : -1);
  const head = `M${points.at(-1)}l${reach} ${reach * 0.7}v${-reach * 1.4}z`;
  return h(
    "g",
    { key, class: kind },
    h("path.wire", { d }),
    h("path.flow", { class: kind, d }),
    h("path.head", { d: head }),
  );
}

const leaves = (card) => card.y + card.height * 0.3;
const arrives = (card) => card.y + card.height * 0.65;
const right = (card) => card.x + card.width;

/** Down the right of the cards, and to another column over the top of the rack. */
function wayWithin(from, to, { gutter }) {
  const [out, back] = [from, to].map((card) => right(card) + gutter * (to.y > from.y ? 0.5 : 0.4));
  const over = to.rack.y + 3;
  const detour = [
    [out, over],
    [back, over],
  ];
  return [
    [right(from), leaves(from)],
    [out, leaves(from)],
    ...(from.x === to.x ? [] : detour),
    [back, arrives(to)],
    [right(to), arrives(to)],
  ];
}

/** Up the left of the cards to the bar over their shelf, and to another shelf by the trunk. */
function wayAcross(from, to, { room, gutter, spine, trunk }) {
  const lane = !from.rack ? 0.2 : to.x > from.x ? 0.4 : 0.6; // No two directions share a wire.
  const barOver = (card) => (card.rack ? card.rack.y - spine : room.y) + spine * lane;
  const [up, down] = [from.x - gutter * 0.42, to.x - gutter * 0.74];
  const middle = from.x + from.width / 2;
  const start = from.rack
    ? [
        [from.x, leaves(from)],
        [up, leaves(from)],
        [up, barOver(from)],
      ]
    : [
        [middle, from.y + from.height],
        [middle, barOver(from)],
      ];
  const isOneShelf = Math.abs(barOver(from) - barOver(to)) < 1;
  const detour = [from, to].map((card) => [room.x + trunk * lane, barOver(card)]);
  const end = [
    [down, barOver(to)],
    [down, arrives(to)],
    [to.x, arrives(to)],
  ];
  return [...start, ...(isOneShelf ? [] : detour), ...end];
}
