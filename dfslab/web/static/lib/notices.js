// What the page is doing for the user, and what has failed. A failure stays until it is dismissed.

import { h } from "./dom.js";
import { size } from "./text.js";

export class Notices {
  #shown = new Set();
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** `work` is given a `report(words, progress)`, with which it can say how far it has come. */
  async during(task, work) {
    for (const old of this.#shown) if (old.task === task && old.hasFailed) this.#shown.delete(old);
    const notice = { task, words: task };
    const report = (words, progress) => {
      Object.assign(notice, { words, progress });
      this.#onChange();
    };
    this.#shown.add(notice);
    this.#onChange();
    try {
      await work(report);
      this.#shown.delete(notice);
    } catch (error) {
      this.#shown.add(Object.assign(notice, { hasFailed: true }));
      report(error.message);
    }
  }

  draw() {
    const all = [...this.#shown];
    if (!all.length) return null;
    const dismiss = () => {
      this.#shown.clear();
      this.#onChange();
    };
    return h(
      ".toast",
      { key: "toast", class: all.some(({ hasFailed }) => hasFailed) ? "bad" : "plain" },
      h(".notices", { role: "alert" }, all.map(row)),
      h("button", { onclick: dismiss }, "Dismiss"),
    );
  }
}

function row({ words, progress }) {
  const figures = progress?.size > 0 && `${size(progress.moved_bytes)} of ${size(progress.size)}`;
  return h(
    "p",
    null,
    words,
    figures && [
      h("progress", { max: progress.size, value: progress.moved_bytes || "0" }),
      h("span.note", { "aria-hidden": "true" }, figures), // Or each change would be read out.
    ],
  );
}
