// The racks and their nodes. Each card holds all that is known, and layout.js chooses what shows.

import { h } from "../lib/dom.js";
import { badge, chipsOf, isHalted, meter, racksOf, toneOf } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { number, size } from "../lib/text.js";
import { switches } from "./breaking.js";
import { arrivals } from "./traffic.js";

const ANOTHERS_TASK = "another user's task";

export function room(page) {
  const room = {
    ...page,
    chips: chipsByNode(page),
    arrivals: arrivals(page),
    mostBytes: Math.max(1, ...page.frame.nodes.map((node) => node.disk?.used_bytes ?? 0)),
  };
  const racks = racksOf(page.frame).map(([name, nodes]) => rack(room, name, nodes));
  return h("section.room", { "aria-label": "Racks and nodes" }, h(".racks", null, racks));
}

/** The most that any card has to hold. Lengths are in characters. */
export function loadOf(page) {
  const { nodes } = page.frame;
  const [chips, file] = [chipsByNode(page), page.answers.file?.value];
  const most = (measure) => Math.max(0, ...nodes.map(measure));
  return {
    chips: most((node) => chips.get(node.name)?.length ?? 0),
    placeLength: String(file ? file.first + file.chunks.length : 0).length,
    isCoded: file?.chunks.some((chunk) => chunk.fragments.length),
    nameLength: most((node) => node.name.length),
    countLength: most((node) => number(node.disk?.replicas ?? 0).length),
    tallyLength: most((node) => tally(node, chips).length),
  };
}

/** The replicas and fragments of the chosen file, by node. */
export function chipsByNode({ answers }) {
  const { chunks = [], first } = answers.file?.value ?? {};
  const all = chunks.flatMap((chunk, index) => chipsOf(chunk, first + index));
  const byNode = Map.groupBy(all, ([node]) => node);
  return new Map([...byNode].map(([node, pairs]) => [node, pairs.map(([, chip]) => chip)]));
}

/** The wires run upwards, so a rack's name and buttons are at its foot. */
function rack(room, name, nodes) {
  const processes = nodes.map((node) => node.process);
  const title = [h("span.kind", null, "Rack "), name];
  return h(
    "section.rack",
    { key: name, "data-rack": name, class: room.route.rack === name && "chosen" },
    h(
      ".nodes",
      null,
      nodes.map((node) => card(room, node)),
    ),
    h(
      "footer",
      null,
      h("h2", null, room.source.isLocal ? opener(room, "rack", name, title) : title),
      switches(room, name, processes),
    ),
  );
}

/** A link that shows a node or a rack in the inspector, or puts it away again. */
function opener({ route }, kind, name, words = name) {
  const isOpen = route[kind] === name;
  const href = linkTo({ node: "", rack: "", [kind]: isOpen ? "" : name });
  const props = { href, "aria-expanded": String(isOpen), "aria-controls": `about-${name}` };
  return h("a.name", props, words);
}

/** Its process has halted, and the NameNode has yet to notice the silence. */
const isUnmissed = ({ state, process }) => isHalted(process) && state === "live";

function card(room, node) {
  const { name, process, disk } = node;
  const state = isUnmissed(node) ? process : node.state;
  const chips = room.chips.get(name);
  const marks = { halted: isHalted(process), lit: chips, chosen: room.route.node === name };
  const classes = [toneOf(state), ...Object.keys(marks).filter((mark) => marks[mark])];
  const isMissed = marks.halted && !isUnmissed(node);
  const isBusy = hasSlots(node) && node.slots.running.length > 0;
  return h(
    ".node",
    { key: name, class: classes.join(" "), "data-node": name, title: `${name}: ${state}` },
    h(
      ".top",
      null,
      opener(room, "node", name),
      h("b.tally", { class: room.chips.size > 0 && "of-file" }, tally(node, room.chips)),
      isBusy && state === "live" ? badge(state, state, "▸") : badge(state),
    ),
    h(".holdings", null, holdings(node), isMissed && h("b.process", null, process)),
    h(
      ".space",
      null,
      disk && meter(disk.used_bytes / room.mostBytes, "Used, against the fullest"),
      disk && h("span.used", null, size(disk.used_bytes)),
    ),
    h(".chips", null, chips),
    h(".activity", null, activity(node, room.arrivals.get(name))),
    h(".bottom", null, h(".slots", null, slotsInBrief(node)), switches(room, name, [process])),
  );
}

/** Of a node that is out of touch, the NameNode knows only what it had. */
export function holdings({ disk, state, process }) {
  if (!disk) return h("span.count", { title: "Not known" }, "?", noun(" pieces"));
  const isPast = process !== "wiped" && (isHalted(process) || ["stale", "dead"].includes(state));
  const pieces = noun(disk.replicas === 1 ? " piece" : " pieces");
  const words = [isPast && "had ", number(disk.replicas), pieces];
  return h("span.count", { title: "Replicas and fragments" }, words);
}

const noun = (words) => h("span.noun", null, words);

/** For a card with little room: its pieces of the chosen file by kind, or else all of its pieces. */
function tally(node, chipsByNode) {
  if (!chipsByNode.size) return node.disk ? number(node.disk.replicas) : "?";
  const kinds = Map.groupBy(chipsByNode.get(node.name) ?? [], (chip) => chip.props["data-kind"]);
  const counted = ["", "D", "P"].filter((kind) => kinds.has(kind));
  return counted.map((kind) => kinds.get(kind).length + kind).join(" ");
}

function activity(node, arriving) {
  const { disk, silent_s, state, process } = node;
  if (isUnmissed(node)) return "not missed yet";
  if (silent_s) return `silent for ${silent_s} s`;
  if (arriving) return h("b", null, `↓ ${arriving}`);
  if (!disk) return "count not known";
  return state !== "dead" && !isHalted(process) ? `${size(disk.free_bytes)} free` : null;
}

export const hasSlots = ({ slots, state, process }) =>
  Boolean(slots?.slots) && state !== "dead" && (process === "paused" || !isHalted(process));

export const slot = (task) =>
  h("span.slot", { class: task && "busy" }, task ? `▸ ${task}` : "free slot");

function slotsInBrief(node) {
  if (!hasSlots(node)) return null;
  const { slots, running } = node.slots;
  if (slots === 1) return slot(running[0] === ANOTHERS_TASK ? "another's" : running[0]);
  return h("span.slot", { class: running.length > 0 && "busy" }, `${running.length}/${slots} slots`);
}
