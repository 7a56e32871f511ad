// Where a file's chunks are: a row for each node, and a column for each chunk.

import { h } from "../lib/dom.js";
import { chip, chipWith, chipsOf, note, piecesOf, racksOf } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { countOf } from "../lib/text.js";
import { pager } from "./folder.js";

const MAX_ROOMY_CHUNKS = 12;
const MAX_ROOMY_ROWS = 12;
const MAX_NODES_ALL_SHOWN = 16;
const LABEL_EVERY = 4;
const SIGNS = { stale: "?", damaged: "✕", dead: "–" };

/** `[[node, ...], ...]` by rack. On a large cluster, only those that hold some of the chunks. */
function rowsOf(frame, chunks) {
  const holders = new Set(chunks.flatMap(piecesOf).map(({ node }) => node));
  const isShown = ({ name }) => frame.nodes.length <= MAX_NODES_ALL_SHOWN || holders.has(name);
  return racksOf(frame).map(([, nodes]) => nodes.filter(isShown));
}

/** Whether the cells are too small for chips that carry their chunk's number. */
export const isDense = (frame, { chunks }) =>
  chunks.length > MAX_ROOMY_CHUNKS || rowsOf(frame, chunks).flat().length > MAX_ROOMY_ROWS;

export function grid({ frame }, file, chosen) {
  const { chunks, first } = file;
  const [racks, dense] = [rowsOf(frame, chunks), isDense(frame, file)];
  const hasFragments = chunks.some((chunk) => chunk.fragments.length > 0);
  const isNarrow = chunks.length > MAX_ROOMY_CHUNKS;
  const draw = dense ? plainChip(isNarrow) : chip;
  const chips = chunks.map((chunk, index) => chipsOf(chunk, first + index, draw));
  const linkOf = (chunk) => linkTo({ chunk: String(chunk.offset) });
  const heading = (chunk, index) => {
    const isLabelled = !isNarrow || index % LABEL_EVERY === 0;
    const name = `Chunk ${first + index + 1}`;
    const props = { href: linkOf(chunk), "aria-label": name, title: name };
    return h(
      "th",
      { scope: "col", class: chunk === chosen && "chosen" },
      h("a", props, isLabelled && h("span", null, first + index + 1)),
    );
  };
  const cell = (node) => (chunk, index) =>
    h(
      "td",
      { class: chunk === chosen && "chosen", onclick: () => (location.hash = linkOf(chunk)) },
      chips[index].filter(([holder]) => holder === node.name).map(([, drawn]) => drawn),
    );
  const row = (node, index) =>
    h(
      "tr",
      { class: !index && "opens-rack" },
      h("th", { scope: "row" }, node.name, node.state !== "live" && h("small", null, node.state)),
      chunks.map(cell(node)),
    );
  const total = ({ good }) => h("td", { title: good }, isNarrow ? oneFigure(parseInt(good)) : good);
  const table = h(
    "table.grid",
    { class: dense && (isNarrow ? "dense narrow" : "dense") },
    h("thead", null, h("tr", null, h("th", null, "chunk"), chunks.map(heading))),
    h(
      "tbody",
      null,
      racks.map((nodes) => nodes.map(row)),
    ),
    h(
      "tfoot",
      null,
      h(
        "tr.opens-rack",
        null,
        h("th", null, hasFragments || dense ? "good" : "good copies"),
        chunks.map(total),
      ),
    ),
  );
  const legend = [
    "Choose a chunk for its story.",
    hasFragments && "D is a data fragment, P parity.",
    `? stale, ✕ damaged, ${dense ? "–" : "struck out:"} dead.`,
  ];
  const style = `--rows: ${racks.flat().length + 2}; --columns: ${chunks.length}`;
  return [h(".scroller", { class: dense && "fitted", style }, table), note(legend.filter(Boolean).join(" "))];
}

export function chunkPager(file) {
  const isPaged = file && (file.first > 0 || file.next != null);
  const range = isPaged && `Chunks ${file.first + 1} to ${file.first + file.chunks.length}`;
  return [
    file?.chunks.length > 0 && h("span.note", null, range || countOf(file.chunks.length, "chunk")),
    pager("chunks", file, (first) => ({ first, chunk: "" })),
  ];
}

const oneFigure = (count) => (count > 9 ? "+" : count);

/** Only its column says which chunk it is. A narrow one has room for one letter. */
function plainChip(isNarrow) {
  return (place, state, label = "") =>
    chipWith(SIGNS[state] ?? (isNarrow ? label[0] : label), place, state, label);
}
