// The running narration, newest first.

import { h } from "../lib/dom.js";
import { SIGNS, link, note, panel } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { byName, countOf, printable } from "../lib/text.js";

export const title = "Events";

const MAX_LINES = 300;
const MAX_CHOICES = 200;

export function questions({ file }) {
  return { file: file && { path: file } };
}

export function draw(page) {
  const { lines, frame, route } = page;
  const matching = lines.filter(filterOf(page));
  const named = (field) =>
    lines
      .map((line) => line[field])
      .filter(Boolean)
      .reverse();
  const filters = [
    choice(route, "file", "File", named("path")),
    choice(route, "node", "Node", frame.nodes.map((node) => node.name).sort(byName)),
    choice(route, "job", "Job", named("job")),
    (route.file || route.node || route.job) && link({ file: "", node: "", job: "" }, "Show all"),
  ];
  const shown = matching.slice(-MAX_LINES).reverse();
  return h(
    ".events",
    null,
    panel(
      "Events",
      h(".filters", null, filters),
      note(`The latest ${countOf(shown.length, "event")}, newest first.`),
      narration(page, shown),
    ),
  );
}

export function narration({ source }, lines) {
  const row = (line) =>
    h(
      "li",
      { class: `${line.tone} ${line.kind === "Remark" ? "remark" : ""}` },
      h("time", null, source.timeOf(line.time)),
      h("span.sign", { "aria-hidden": "true" }, SIGNS[line.tone]),
      h("span", null, line.text),
    );
  return h("ol.narration", null, lines.map(row));
}

/** Most events about a file name only one of its chunks. */
function filterOf({ lines, route: { file, node, job }, answers }) {
  const chunks = new Set([
    ...lines.filter((line) => file && line.path === file && line.chunk).map((line) => line.chunk),
    ...(answers.file?.value?.chunks ?? []).map((chunk) => chunk.name),
  ]);
  return (line) =>
    (!file || line.path === file || chunks.has(line.chunk)) &&
    (!node || line.nodes?.includes(node)) &&
    (!job || line.job === job);
}

function choice(route, name, label, values) {
  const chosen = route[name] ?? "";
  const offered = new Set(["", ...[...new Set(values)].slice(0, MAX_CHOICES), chosen]);
  const option = (value) =>
    h("option", { key: value, value, selected: value === chosen }, printable(value) || "any");
  const onchange = ({ target }) => (location.hash = linkTo({ [name]: target.value }));
  return h(
    "label",
    null,
    label,
    h("select", { onchange, "aria-label": label }, [...offered].map(option)),
  );
}
