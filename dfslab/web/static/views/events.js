// What has happened, newest first: to the whole cluster, or as `dfs explain` tells it of one thing.

import { h } from "../lib/dom.js";
import { SIGNS, answered, link, note, panel } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { byName, countOf, number, printable } from "../lib/text.js";
import { PAGE_LINES } from "../sources/stories.js";
import { NO_CHUNKS_CHOSEN } from "./folder.js";

export const title = "Events";

const FILTERS = ["file", "chunk", "node", "namenode", "job"];
const LATEST = { of: "", before: "", from: "" };
export const ONLY_A_FILES_EVENTS = { view: "events", node: "", namenode: "", job: "", ...LATEST };
const MAX_CHOICES = 200;
const GRID_CHUNKS = 64; // In a page of the Files view.

/** Other views change the filters too, so a page in the address says which story it is of. */
const storyName = (route) => FILTERS.map((filter) => route[filter] ?? "").join(",");

const pageOf = (route) => (route.of === storyName(route) ? route : {});

const isFiltered = (route) => FILTERS.some((filter) => route[filter]);

export function questions(route) {
  const { file: path, chunk, node, namenode, job } = route;
  const { before, from: start } = pageOf(route);
  const subject = { path, offset: path && chunk, start, node, namenode, job, before };
  return {
    story: Object.fromEntries(Object.entries(subject).filter(([, value]) => value)),
    jobs: {},
  };
}

export function draw(page) {
  const { answers, route, lines } = page;
  const lastHeard = () => [
    note("No NameNode answers, so only the latest are here."),
    newestFirst(page, lines.slice(-PAGE_LINES)),
  ];
  const isCutOff = answers.story?.error && !isFiltered(route);
  const content = isCutOff ? lastHeard() : answered(answers.story, (story) => told(page, story));
  const nothing = { ...Object.fromEntries(FILTERS.map((filter) => [filter, ""])), ...LATEST };
  const showAll = isFiltered(route) && link({ ...nothing, ...NO_CHUNKS_CHOSEN }, "Show all");
  return h(".events", null, panel("Events", showAll, filters(page), content));
}

function filters({ lines, frame, route, answers }) {
  const story = answers.story?.value;
  const paths = [...lines, ...(story?.lines ?? [])].map((line) => line.place?.path ?? line.path);
  const latest = [...new Set(paths.filter(Boolean).reverse())].slice(0, MAX_CHOICES);
  const names = (values) => values.toSorted(byName).map((value) => [value, printable(value)]);
  const chunks = (story?.chunks ?? []).map(([n, offset]) => [String(offset), `chunk ${n}`, n]);
  const chunkAt = (offset) => {
    const [, , n] = chunks.find(([value]) => value === offset) ?? [];
    return n ? choosing({ path: route.file, number: n, offset }) : NO_CHUNKS_CHOSEN;
  };
  const jobs = (answers.jobs?.value ?? []).map(({ job, name }) => [job, `${printable(name)}, ${job}`]);
  return h(
    ".filters",
    null,
    choice(route, "file", "File", names(latest), (file) => ({ file, ...NO_CHUNKS_CHOSEN })),
    route.file && choice(route, "chunk", "Chunk", chunks, chunkAt),
    choice(route, "node", "Node", names(frame.nodes.map(({ name }) => name))),
    choice(route, "namenode", "NameNode", names(frame.namenodes.map(({ name }) => name))),
    choice(route, "job", "Job", jobs, (job) => ({ job, attempt: "", on: "" })),
  );
}

/** `offered` is `[[value, words], ...]`. What the address has chosen is always among them. */
function choice(route, name, label, offered, changes = (value) => ({ [name]: value })) {
  const chosen = route[name] ?? "";
  const options = new Map([["", "any"], ...offered]);
  if (!options.has(chosen)) options.set(chosen, name === "chunk" ? "…" : printable(chosen));
  const option = ([value, words]) =>
    h("option", { key: value, value, selected: value === chosen }, words);
  const onchange = ({ target }) => (location.hash = linkTo({ ...changes(target.value), ...LATEST }));
  // Once a user has chosen, only `value` moves the choice, and Back would put theirs back.
  const props = { value: chosen, autocomplete: "off", onchange, "aria-label": label };
  return h("label", { key: name }, label, h("select", props, [...options].map(option)));
}

function told(page, story) {
  const { route } = page;
  const { lines, earlier, chunks, next_start } = story;
  const { before, from } = pageOf(route);
  const to = (changes, words) => link({ ...LATEST, from, of: storyName(route), ...changes }, words);
  const isPart = !route.chunk && (from || next_start > 0) && chunks.length > 0;
  const amount = lines.length ? `${countOf(lines.length, "event")}, newest first` : "No events";
  const part = isPart ? `, of chunks ${number(chunks[0][0])} to ${number(chunks.at(-1)[0])}` : "";
  const pages = [
    before && to({}, "Latest events"),
    earlier && to({ before: earlier }, "Earlier events"),
    isPart && from && to({ from: "" }, "First chunks"),
    isPart && next_start > 0 && to({ from: next_start }, "Next chunks"),
  ].filter(Boolean);
  const hasGaps = !earlier && !story.is_complete;
  return [
    h("nav.pages", { "aria-label": "Pages" }, note(`${amount}${part}.`), pages),
    story.is_old && h("p.note.problem", null, "No NameNode answers, so this may be out of date."),
    newestFirst(page, lines),
    hasGaps && note("The event log no longer reaches back to when it was written."),
    earlier && lines.length > 20 ? h("p.pages", null, to({ before: earlier }, "Earlier events")) : null,
  ];
}

const newestFirst = (page, lines) => narration(page, lines.toReversed(), { withIds: true });

/** The choices that name a chunk, in the Files view as here. */
function choosing({ path, number: place, offset }) {
  const first = place - 1 - ((place - 1) % GRID_CHUNKS);
  return { ...NO_CHUNKS_CHOSEN, file: path, chunk: String(offset), first };
}

/** A chunk's name leads to its story, unless `chunkAs` says what to call it instead. */
export function narration({ source }, lines, { chunkAs, withIds } = {}) {
  const words = ({ text, name, place, chunk }) => {
    if (!name) return text;
    const at = text.indexOf(name);
    const href = linkTo({ ...choosing(place), ...ONLY_A_FILES_EVENTS });
    return [
      text.slice(0, at),
      chunkAs ?? h("a", { href, title: `Its id is ${chunk}` }, name),
      text.slice(at + name.length),
    ];
  };
  const row = (line) =>
    h(
      "li",
      { class: `${line.tone} ${line.kind === "Remark" ? "remark" : ""}` },
      h("time", null, source.timeOf(line.time)),
      h("span.sign", { "aria-hidden": "true" }, SIGNS[line.tone]),
      h("span.words", null, words(line)),
      withIds && line.name && h("span.id", null, line.chunk),
    );
  return h("ol.narration", null, lines.map(row));
}
