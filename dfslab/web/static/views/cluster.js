// The machine room: the masters above the racks, and beside them what has been chosen and narrated.

import { h } from "../lib/dom.js";
import { answered, badge, chip, link, meter, note, panel } from "../lib/parts.js";
import { baseName, countOf, number, printable, size } from "../lib/text.js";
import { switches } from "./breaking.js";
import { narration } from "./events.js";
import { chunkQuestion, folderQuestion, listing } from "./folder.js";
import { fitRoom } from "./layout.js";
import { masters } from "./masters.js";
import { chipsByNode, hasSlots, holdings, loadOf, room, slot } from "./room.js";
import { drawTraffic, trafficKey } from "./traffic.js";

export const title = "Cluster";

const MAX_LINES = 30;

export function questions(route) {
  const story = route.node && { node: route.node };
  return { folder: folderQuestion(route), file: chunkQuestion(route), story };
}

/** The side comes first, so that Tab reaches the files before every node's buttons. */
export function draw(page) {
  return h(
    ".cluster",
    null,
    h("aside", null, ownShare(page), picker(page), inspector(page), recent(page)),
    masters(page),
    room(page),
    trafficKey(page),
    h("svg.traffic", { "aria-hidden": "true", "data-drawn-later": true }),
  );
}

export function afterDraw(page) {
  fitRoom(loadOf(page));
  drawTraffic(page);
}

function ownShare({ frame }) {
  if (!frame.own) return null;
  const { quota, share } = frame.own;
  const unknown = (what) => gauge(what, frame.chunks == null ? "not known" : "no quota");
  const limited = (what, used, most, inWords) =>
    most == null
      ? gauge(what, `${inWords(used)}, no limit`)
      : gauge(what, `${inWords(used)} of ${inWords(most)}`, most ? used / most : 1);
  const queue = share?.place ? `${share.place} of ${countOf(share.waiting_users, "user")}` : null;
  const section = panel(
    "Your share",
    null,
    quota ? limited("Space", quota.used.bytes, quota.max_bytes, size) : unknown("Space"),
    quota && limited("Names", quota.used.names, quota.max_names, number),
    share
      ? gauge("Slots", `${share.held} of ${share.slots}`, share.held / (share.slots || 1))
      : gauge("Slots", "not known"),
    share && gauge("Queue", queue ? `place ${queue}` : "no task waits"),
  );
  return h(".own", { key: "own" }, section);
}

function gauge(what, words, fraction) {
  const bar = fraction != null && meter(fraction, `${what}: ${words}`);
  return h(".gauge", null, h("span", null, what), h("b", null, words), bar);
}

function inspector(page) {
  const { frame, route } = page;
  const node = frame.nodes.find(({ name }) => name === route.node);
  const inRack = frame.nodes.filter(({ rack }) => rack === route.rack);
  if (!node && !inRack.length) return null;
  const close = link({ node: "", rack: "" }, "Close");
  const processes = inRack.map(({ process }) => process);
  const section = node
    ? panel(node.name, [badge(node.state), close], aboutNode(page, node))
    : panel(`Rack ${route.rack}`, close, switches(page, route.rack, processes, ["restart"]));
  const id = `about-${node?.name ?? route.rack}`;
  return h(".inspector", { key: id, id }, section);
}

function aboutNode(page, node) {
  const { name, disk, process, slots } = node;
  const more = ["restart", page.source.isTemporary && "wipe"].filter(Boolean);
  const chips = chipsByNode(page).get(name);
  const sizes = disk && `${size(disk.used_bytes)} used, ${size(disk.free_bytes)} free`;
  const eachSlot = () => Array.from({ length: slots.slots }, (_, at) => slot(slots.running[at]));
  return [
    h(".holdings", null, holdings(node), process !== "wiped" && h("small", null, sizes)),
    disk?.fault ? h("p.note.problem", null, disk.fault) : null,
    switches(page, name, [process], more),
    h(".scroller", null, hasSlots(node) && eachSlot(), chips),
  ];
}

function picker(page) {
  const { answers, route, frame } = page;
  const total =
    frame.chunks == null ? null : h("span.note", null, `${countOf(frame.chunks, "chunk")} in all`);
  return h(
    ".picker",
    { key: "picker" },
    panel(
      "Light up a file",
      total,
      listing(page),
      route.file && !answers.folder?.error && answered(answers.file, chosenFile),
    ),
  );
}

function chosenFile({ status, chunks, first }) {
  const isWhole = !first && chunks.reduce((sum, chunk) => sum + chunk.size, 0) === status.size;
  const shown = isWhole
    ? countOf(chunks.length, "chunk")
    : `chunks ${first + 1} to ${first + chunks.length}`;
  const coded = chunks.findIndex((chunk) => chunk.fragments.length);
  const sample = (letter, words) => {
    const labels = chunks[coded].fragments.map(({ label }) => label).sort();
    const label = labels.find((each) => each[0] === letter);
    return label && h("li", null, chip(first + coded, "good", label), words);
  };
  return [
    h(
      "p.note",
      null,
      h("b", null, printable(baseName(status.path))),
      `: ${shown} lit. `,
      link({ file: "" }, "Clear"),
    ),
    coded >= 0 &&
      h("ul.key", { "aria-label": "Fragments" }, sample("D", "data"), sample("P", "parity")),
  ];
}

function recent(page) {
  const { node } = page.route;
  const latest = ({ lines }) =>
    lines.length ? narration(page, lines.slice(-MAX_LINES).reverse()) : note("Nothing yet.");
  const content = node ? answered(page.answers.story, latest) : latest(page);
  return h(
    ".recent",
    { key: "recent" },
    panel(node ? `Latest on ${node}` : "Latest", link({ view: "events" }, "All events"), content),
  );
}
