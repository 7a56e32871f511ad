// A page of a folder, from which a file is chosen.

import { h } from "../lib/dom.js";
import { answered, link, note } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { baseName, ownership, printable, size } from "../lib/text.js";

export const NO_CHUNKS_CHOSEN = { first: "", chunk: "" };

export function folderQuestion({ folder, start }) {
  return { path: folder ?? "/", ...(start && { start }) };
}

export function chunkQuestion({ file, first }) {
  return file && { path: file, ...(Number(first) > 0 && { first }) };
}

export const toFolder = (path) => ({ folder: path === "/" ? "" : path, start: "" });

/** `alsoForFolders` is what else changes in the address when a folder is chosen. */
export function listing(page, alsoForFolders = {}) {
  const open = (path) => ({ ...toFolder(path), ...alsoForFolders });
  const found = page.answers.folder;
  return [
    crumbs(page.route.folder ?? "/", open),
    pager("page", found?.value, (start) => ({ start })),
    answered(found, (folder) => entries(page, folder, open)),
  ];
}

/** Links to an answer's `previous` and `next`. They stay while one loads, and so keep the focus. */
export function pager(noun, answer, choiceOf) {
  const step = (words, target) =>
    h(
      "a",
      target == null
        ? { tabindex: -1, "aria-disabled": "true" }
        : { tabindex: 0, href: linkTo(choiceOf(target)) },
      `${words} ${noun}`,
    );
  const isNeeded = answer?.previous != null || answer?.next != null;
  return h(
    "span.paging",
    { key: `paging ${noun}`, class: !isNeeded && "idle" },
    (isNeeded || !answer) && [step("Previous", answer?.previous), step("Next", answer?.next)],
  );
}

function crumbs(folder, open) {
  const names = folder.split("/").filter(Boolean);
  const crumb = (name, index) => {
    const path = `/${names.slice(0, index + 1).join("/")}`;
    return [h("span", null, "/"), link(open(path), printable(name))];
  };
  return h("nav.crumbs", { "aria-label": "Folder" }, link(open("/"), "root"), names.map(crumb));
}

function entries({ route, source }, { entries: found }, open) {
  const entry = (status) => {
    const { path, is_folder, size: bytes } = status;
    const choice = is_folder ? open(path) : { file: path, ...NO_CHUNKS_CHOSEN };
    return h(
      "li",
      { key: path },
      h(
        "a",
        { href: linkTo(choice), "aria-current": path === route.file && "true" },
        h(
          "span.name",
          { class: is_folder && "folder" },
          printable(baseName(path)),
          is_folder && "/",
          source.account ? h("small.ownership", null, ownership(status)) : null,
        ),
        !is_folder && h("span.amount", null, size(bytes)),
      ),
    );
  };
  const { start } = route;
  const isMiss = start && !found.some(({ path }) => baseName(path).startsWith(start));
  return [
    isMiss
      ? note(`No name begins with “${printable(start)}”.${found.length ? " These come next." : ""}`)
      : !found.length && note("There is nothing here."),
    found.length > 0 && h("ul.entries", { key: `entries from ${start}` }, found.map(entry)),
  ];
}
