// Browsing, and one file in full: its chunks by nodes, each chunk's story, and its first bytes.

import { h } from "../lib/dom.js";
import { SIGNS, answered, link, meter, note, panel, piecesOf } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { baseName, countOf, dateTime, number, ownership, printable, size } from "../lib/text.js";
import { actButton } from "./breaking.js";
import { ONLY_A_FILES_EVENTS, narration } from "./events.js";
import { NO_CHUNKS_CHOSEN, chunkQuestion, folderQuestion, listing } from "./folder.js";
import { chunkPager, grid, isDense } from "./grid.js";
import { history, originNote } from "./snapshots.js";

export const title = "Files";

const NO_FILE_CHOSEN = { file: "", ...NO_CHUNKS_CHOSEN };

export function questions(route, isLive, answers) {
  const { file: path } = route;
  const file = answers.file?.value;
  const hasChunks = file?.status.path === path && file?.chunks.length > 0;
  return {
    folder: folderQuestion(route),
    "folder-facts": isLive && { path: route.folder ?? "/" },
    file: chunkQuestion(route),
    story: hasChunks && { path, offset: chosenChunk(route, file).offset },
    preview: isLive && hasChunks && { path, version: versionOf(file) },
  };
}

/** It changes with whatever could change the preview, which is asked for once for each. */
const versionOf = ({ status, protection }) =>
  [status.id, status.size, status.modified, protection.lost_chunks].join(" ");

const chosenChunk = (route, { chunks }) =>
  chunks.find((chunk) => String(chunk.offset) === route.chunk) ?? chunks[0];

export function draw(page) {
  const { route, answers, source, frame } = page;
  const file = answers.file?.value;
  const chunk = file && chosenChunk(route, file);
  const told = chunk && story(page, file, chunk);
  const isFull = chunk && isDense(frame, file); // The story would be out of sight below the grid.
  const shown = answers.preview;
  const detail = route.file
    ? [
        filePanel(page, chunk),
        !isFull && told,
        source.isLive && chunk && panel("Preview", null, answered(shown, preview(file.status))),
      ]
    : folderDetail(answers["folder-facts"]?.value);
  return h(
    ".beside.files",
    null,
    h("aside", null, browser(page, isFull), isFull && told),
    h(".stack", null, detail),
  );
}

function browser(page, isCramped) {
  const { answers, source, route } = page;
  const canUpload = source.isLive && !answers.folder?.value?.is_in_snapshot;
  const limits = answers["folder-facts"]?.value?.quota;
  return panel(
    "Browse",
    canUpload && uploader(page),
    source.isLive && finder(route),
    listing(page, NO_FILE_CHOSEN),
    limits && !isCramped && quota(limits),
  );
}

function folderDetail(facts) {
  if (facts?.history.snapshots.length) return history(facts.history);
  return h("p.empty", null, "Choose a file to see where its chunks are, and why.");
}

function quota({ folder, report: { max_bytes, max_names, used, in_trash, in_snapshots } }) {
  const limit = (amount, most, words) =>
    most != null && [note(words), meter(most ? amount / most : 1, words)];
  const parts = [
    in_trash.bytes > 0 && `${size(in_trash.bytes)} in the trash`,
    in_snapshots.bytes > 0 && `${size(in_snapshots.bytes)} for snapshots`,
  ].filter(Boolean);
  const space = `${size(used.bytes)} of ${size(max_bytes ?? 0)}, with replicas`;
  return h(
    ".folder-quota",
    { key: "quota" },
    h("b", null, `Quota of ${printable(folder)}`),
    limit(used.bytes, max_bytes, parts.length ? `${space} (${parts.join(", ")})` : space),
    limit(used.names, max_names, `${number(used.names)} of ${countOf(max_names ?? 0, "name")}`),
  );
}

function uploader({ route, source, perform }) {
  const onchange = ({ target }) => {
    const chosen = [...target.files];
    target.value = "";
    const work = (report) => uploadEach(source, route.folder ?? "", chosen, report);
    perform(`Uploading ${countOf(chosen.length, "file")}…`, work);
  };
  return h("label.button", null, "Upload", h("input", { type: "file", multiple: true, onchange }));
}

/** One that fails does not hold up the rest. */
async function uploadEach(source, folder, files, report) {
  const failures = [];
  for (const [index, file] of files.entries()) {
    const [name, path] = [printable(file.name), `${folder}/${file.name}`];
    const words = `Uploading ${name}${files.length > 1 ? `, ${index + 1} of ${files.length}` : ""}…`;
    await source
      .upload(path, file, (progress) => report(words, progress))
      .catch((error) => failures.push(`${name}: ${reasonIn(error, path)}`));
  }
  if (!failures.length) return;
  const tally = `Uploaded ${files.length - failures.length} of ${countOf(files.length, "file")}.`;
  throw new Error([`${tally} Not uploaded:`, ...failures].join("\n"));
}

/** An error's words, without the path that most begin with. */
const reasonIn = ({ message }, path) =>
  message.startsWith(`${path}: `) ? message.slice(path.length + 2) : message;

function downloader({ source, perform }, { path }) {
  const name = printable(baseName(path));
  const words = `Downloading ${name}…`;
  const work = (report) =>
    source
      .download(path, (progress) => report(words, progress))
      .catch((error) => {
        throw new Error(`${name} was not downloaded: ${reasonIn(error, path)}`);
      });
  return h("button", { onclick: () => perform(words, work) }, "Download");
}

function finder({ folder, start }) {
  const words = "Find a name";
  return h("input", {
    key: `find in ${folder}`,
    type: "search",
    value: start,
    placeholder: words,
    "aria-label": words,
    onchange: ({ target }) => (location.hash = linkTo({ start: target.value })),
  });
}

function filePanel(page, chunk) {
  const { source, route, answers } = page;
  const file = answers.file?.value;
  const backToItsEntry = () => document.querySelector(".entries [aria-current]")?.focus();
  const actions = [
    h("a", { key: "show", href: linkTo({ view: "cluster" }) }, "Show on the cluster"),
    source.isLive && file && downloader(page, file.status),
    h("a", { key: "close", href: linkTo(NO_FILE_CHOSEN), onclick: backToItsEntry }, "Close"),
  ];
  const body = ({ status, origin, protection }) => [
    origin && originNote(origin, status),
    protection && [protectionNote(protection), grid(page, file, chunk)],
  ];
  const facts = h(".file-facts", null, note(file && factsOf(file, source.isLive)), chunkPager(file));
  return panel(printable(route.file), actions, facts, answered(answers.file, body));
}

function factsOf({ status }, isLive) {
  const facts = [size(status.size), `chunks of ${size(status.chunk_size)}`];
  return [...facts, ...(isLive ? [ownership(status), dateTime(status.modified)] : [])].join(" · ");
}

function protectionNote({ scheme, cost, margin, tone }) {
  const sign = h("span", { "aria-hidden": "true" }, `${SIGNS[tone]} `);
  return h("p.protection", null, `${scheme} ${cost} `, h("b", { class: tone }, sign, margin));
}

function story(page, file, chunk) {
  const { source, answers } = page;
  const told = ({ lines, earlier, is_complete }) => [
    !is_complete && note("The event log no longer reaches back to when it was written."),
    earlier ? link({ ...ONLY_A_FILES_EVENTS, chunk: String(chunk.offset) }, "Earlier events") : null,
    narration(page, lines, { chunkAs: "it" }),
  ];
  const good = piecesOf(chunk).filter(({ state }) => state === "good");
  const corrupt = ({ node, replica }) =>
    actButton(page, { action: "corrupt", target: node, replica });
  return panel(
    `The story of chunk ${file.first + file.chunks.indexOf(chunk) + 1}`,
    h("span.note", null, `${chunk.name} · ${size(chunk.size)}`),
    answered(answers.story, told),
    source.isLocal && source.isTemporary && h(".switches", null, good.map(corrupt)),
  );
}

const preview = (status) => (shown) => [
  h("pre.preview", { tabindex: 0 }, shown.text),
  shown.size < status.size &&
    note(`The first ${size(shown.size)}${shown.is_binary ? ", in hex" : ""}.`),
];
