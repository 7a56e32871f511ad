// A folder's snapshots, and what has changed since the one that is being browsed.

import { h } from "../lib/dom.js";
import { link, note, panel, table } from "../lib/parts.js";
import { countOf, dateTime, printable, size } from "../lib/text.js";
import { NO_CHUNKS_CHOSEN, toFolder } from "./folder.js";

const within = (folder, name) => `${folder === "/" ? "" : folder}/${name}`;

/** Says that a file or folder is in a snapshot, and leads to what is at its path today. */
export function originNote({ folder, name, today }, status) {
  const words = ["In the snapshot ", h("b", null, printable(name)), ` of ${printable(folder)}`];
  const onward = today ? linkToToday(today, status) : "Today there is no such thing at its path.";
  return h("p.origin", null, words, ", which is read-only. ", onward);
}

function linkToToday(today, then) {
  if (today.is_folder) return link(toFolder(today.path), "Today's version");
  const parent = today.path.slice(0, today.path.lastIndexOf("/"));
  // A file keeps its id until it is replaced, and until then it can only grow.
  const fate =
    today.id !== then.id
      ? "has replaced it"
      : today.size > then.size
        ? `has ${size(today.size - then.size)} more`
        : "has the same bytes";
  const choice = { ...toFolder(parent), file: today.path, ...NO_CHUNKS_CHOSEN };
  return [link(choice, "Today's version"), ` ${fate}.`];
}

export function history({ folder, snapshots, left_out, kept_raw_size, origin, changes }) {
  const row = ({ name, created }) =>
    h(
      "tr",
      { key: name },
      h("td", null, link(toFolder(within(folder, `.snapshot/${name}`)), printable(name))),
      h("td", null, dateTime(created)),
    );
  return [
    origin &&
      panel(
        `Since ${printable(origin.name)}`,
        null,
        originNote(origin),
        changes && changeList(changes),
      ),
    panel(
      `Snapshots of ${printable(folder)}`,
      null,
      note(`They keep ${size(kept_raw_size)} on disk that no file of today has.`),
      h(".snapshots", null, table(["Name", "Taken"], snapshots.map(row))),
      left_out > 0 && note(`And ${countOf(left_out, "older one")}: see “dfs snapshot list”.`),
    ),
  ];
}

function changeList({ shown, has_more, problem }) {
  if (problem) return note(`What has changed is not shown: ${printable(problem)}.`);
  if (!shown.length) return note("Nothing in it has changed.");
  const row = ({ kind, path, new_path, is_folder, changed }) =>
    h(
      "tr",
      null,
      h("td", null, kind),
      h("td", null, printable(path), is_folder && "/", new_path && ` → ${printable(new_path)}`),
      h("td", null, changed.join(", ")),
    );
  return [
    h(".changes", null, table(["Change", "Path", "What differs"], shown.map(row))),
    has_more && note("There are more: see “dfs snapshot diff”."),
  ];
}
