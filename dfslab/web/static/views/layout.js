// Fits the racks into the room, so that a projector shows them all with no scrolling.
//
// First the racks are shelved in the grid that makes the nodes' cards largest. Then a card gets the
// most detail, and the largest type, that it has room for. Both follow from sizes and counts, and
// not from the words on the cards, so the picture holds still while states change.

import { keepingFocus } from "../lib/dom.js";

const LEAST_TYPE_PX = 12;
const LEAST_TYPE_REM = 0.7; // On a large screen, detail goes before type falls below this.
const MOST_TYPE_REM = 1.3;
const LETTER_EM = 0.72; // A bold digit of the widest common font.
const CHIP_GAP_PX = 2;

/**
 * What a card needs besides its chips, in em, with a name like r1n1. cluster.css draws each.
 * Those in one list show the same, and each list shows less than the one before.
 */
const DETAILS = [
  [
    { name: "wide", width: 17.5, height: 8, padding: 1.4, countWidth: 11.5 },
    { name: "full", width: 13, height: 9.6, padding: 1.4, countWidth: 11.5 },
  ],
  [{ name: "brief", width: 13, height: 4, padding: 0.9, countWidth: 11, leastRem: 0.85 }],
  [{ name: "small", width: 6, height: 3.9, padding: 0.9, countWidth: 7.5 }],
  [
    { name: "narrow", width: 5.6, height: 3.9, padding: 0.9, countWidth: 4.5 },
    { name: "tiny", width: 5.4, height: 2, padding: 0.9 },
  ],
  [{ name: "least", width: 5, height: 2, padding: 0.9 }],
];

/** Runs after the room is drawn. `load` is what `loadOf` in room.js finds on the cards. */
export function fitRoom(load) {
  const racks = document.querySelector(".racks");
  if (!racks.children.length) return;
  const remPx = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const sizes = [...racks.children].map((rack) => rack.querySelectorAll(".node").length);
  const grid = bestGrid(sizes, racks.offsetWidth / remPx, racks.offsetHeight / remPx);
  setVariables(racks, grid);
  for (const [index, rack] of [...racks.children].entries()) {
    setVariables(rack, { span: Math.ceil(sizes[index] / grid.rows) });
  }
  const cards = [...racks.querySelectorAll(".node")].map((node) => node.getBoundingClientRect());
  const least = (side) => Math.min(...cards.map((card) => card[side]));
  const { detail, chip, typePx } = bestLook(least("width"), least("height"), load, remPx);
  const shown = { detail: detail.name, chips: chip.name };
  keepingFocus(racks, () => Object.assign(racks.dataset, shown));
  setVariables(racks, { "type-px": typePx, "chip-width": chip.width, "chip-height": chip.height });
}

function setVariables(element, values) {
  for (const [name, value] of Object.entries(values)) element.style.setProperty(`--${name}`, value);
}

/** Each rack has `rows` nodes to a column, and each shelf has `columns`. Lengths are in rem. */
function bestGrid(sizes, width, height) {
  let best = { score: -Infinity };
  for (let rows = Math.max(...sizes); rows > 0; rows--) {
    const spans = sizes.map((size) => Math.ceil(size / rows));
    const all = spans.reduce((sum, span) => sum + span);
    for (let columns = all; columns >= Math.max(...spans); columns--) {
      const shelves = shelvesFor(spans, columns);
      const gutter = Math.min(2.2, Math.max(0.85, width / columns / 11));
      const spine = Math.max(0.9, Math.min(2.2, height / shelves / 17));
      const cardWidth = width / columns - 1.6 * gutter - 0.5;
      const cardHeight = (height / shelves - spine - 2.6) / rows - 0.3;
      const size = Math.min(cardWidth / 10, cardHeight / 4.5);
      // A rack is plainest as one column, and the racks are plainest side by side. Once the
      // cards are large enough, that counts for more than their size.
      const plainness = (shelves > 1 ? 0.85 : 1) * (all > spans.length ? 0.9 : 1);
      const score = Math.min(size, 1 + size / 100) * plainness;
      if (score >= best.score) best = { score, rows, columns, shelves, gutter, spine };
    }
  }
  const { score, ...grid } = best;
  return grid;
}

function shelvesFor(spans, columns) {
  let [shelves, taken] = [1, 0];
  for (const span of spans) {
    if (taken + span > columns) [shelves, taken] = [shelves + 1, 0];
    taken += span;
  }
  return shelves;
}

/** Chips that can be read matter more than a card's other figures, so those give way first. */
function bestLook(width, height, load, remPx) {
  const inPx = (rem) => Math.max(LEAST_TYPE_PX, Math.round(rem * remPx));
  const forms = chipForms(load);
  for (const chip of forms) {
    for (const details of chip.details ?? DETAILS) {
      const leastPx = inPx(Math.max(chip.leastRem, details[0].leastRem ?? 0));
      for (let typePx = inPx(MOST_TYPE_REM); typePx >= leastPx; typePx--) {
        const looks = details.map((detail) => ({ detail, chip, typePx }));
        const look = looks.find((each) => fits(each, width / typePx, height / typePx, load));
        if (look) return look;
      }
    }
  }
  return { detail: DETAILS.at(-1)[0], chip: forms.at(-1), typePx: LEAST_TYPE_PX };
}

/** From the plainest to the smallest, in em. */
function chipForms({ chips, placeLength, isCoded }) {
  const form = (name, width, height) => ({ name, width, height, leastRem: LEAST_TYPE_REM });
  const none = form("none", 1, 0);
  if (!chips) return [none];
  const numbered = form("numbered", placeLength * LETTER_EM + 0.3, 1.25);
  const labelled = form("labelled", numbered.width + (isCoded ? 2.8 : 1), 1.5);
  return [
    // A replica's only label is the sign of its state, which is not worth a card's buttons.
    { ...labelled, details: isCoded ? DETAILS : DETAILS.slice(0, 1) },
    numbered,
    { ...numbered, leastRem: 0 },
    ...[0.9, 0.7, 0.5, 0.35].map((size) => form("dots", size, size)),
    none,
  ];
}

function fits({ detail, chip, typePx }, width, height, load) {
  const isBare = chip.name === "none" && detail.name === "tiny"; // It gets its count and bar back.
  const hasTally = isBare || (chip.name === "dots" && detail.name !== "least");
  const letters = load.nameLength - 4 + (hasTally ? load.tallyLength : 0);
  const topWidth = detail.width + letters * LETTER_EM;
  const countWidth = detail.countWidth ? detail.countWidth + load.countLength * LETTER_EM : 0;
  const gap = CHIP_GAP_PX / typePx;
  const inRow = Math.floor((width - detail.padding + gap) / (chip.width + gap));
  const chipsHeight = chip.height && Math.ceil(load.chips / inRow) * (chip.height + gap);
  const wholeHeight = detail.height + (isBare ? 0.8 : chipsHeight);
  return width >= Math.max(topWidth, countWidth) && height >= wholeHeight;
}
