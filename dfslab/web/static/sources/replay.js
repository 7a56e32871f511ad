// A recording that is embedded in the page. It answers as the cluster did at the chosen moment.

import { h } from "../lib/dom.js";
import { SIGNS } from "../lib/parts.js";
import { duration } from "../lib/text.js";

const TICK_MS = 100;
const LONGEST_PLAY_S = 90;
const MAX_MARKS = 150;

export class ReplaySource {
  isLive = false;
  trouble = null;
  #recording;
  #onChange;
  #marks;
  #elapsedS = 0;
  #timer = null;

  /** From JSON that is gzipped, and then in base 64. */
  static async unpack(text) {
    const packed = new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);
    const json = packed.stream().pipeThrough(new DecompressionStream("gzip"));
    return new ReplaySource(await new Response(json).json());
  }

  constructor(recording) {
    const { frames, lines } = (this.#recording = recording);
    this.title = recording.title;
    this.began = frames[0].time;
    this.lengthS = Math.max(frames.at(-1).time, lines.at(-1)?.time ?? 0) - this.began;
    this.speed = Math.max(1, Math.round(this.lengthS / LONGEST_PLAY_S));
    this.afterglowS = Math.max(2 * this.speed, (1.5 * this.lengthS) / frames.length);
    const isNotable = (line) => line.kind === "Remark" && line.tone !== "plain";
    this.#marks = lines.filter(isNotable).slice(0, MAX_MARKS);
  }

  start(onChange) {
    this.#onChange = onChange;
    this.#seek(0);
  }

  async ask(name, parameters) {
    const changes = this.#recording.answers[[name, ...Object.values(parameters)].join(" ")];
    const answer = changes?.findLast(([time]) => time <= this.frame.time)?.[1];
    if (answer == null) throw new Error("The recording does not hold this at the chosen time.");
    return answer;
  }

  timeOf = (time) => `${Math.max(0, time - this.began).toFixed(1)} s`;

  controls() {
    const slider = h("input", {
      type: "range",
      "aria-label": "Time",
      "aria-valuetext": duration(this.#elapsedS),
      min: 0,
      max: 1000,
      step: 2,
      value: (1000 * this.#elapsedS) / (this.lengthS || 1),
      oninput: (event) => this.#seek((event.target.value / 1000) * this.lengthS),
    });
    const label = this.#timer ? "Pause" : `Play${this.speed > 1 ? ` ×${this.speed}` : ""}`;
    const remark = this.lines.findLast((line) => line.kind === "Remark");
    return h(
      "footer.replay",
      { key: "replay" },
      h(
        "p.caption",
        { class: remark?.tone, title: remark?.text },
        remark && [h("time", null, this.timeOf(remark.time)), remark.text],
      ),
      h("button.primary", { onclick: () => this.#toggle() }, label),
      h(
        ".track",
        null,
        this.#marks.map((line) => this.#mark(line)),
        slider,
      ),
      h("span.elapsed", null, `${duration(this.#elapsedS)} of ${duration(this.lengthS)}`),
    );
  }

  #mark(line) {
    const style = `left: ${(100 * Math.max(0, line.time - this.began)) / (this.lengthS || 1)}%`;
    return h("span.mark", { class: line.tone, style, title: line.text }, SIGNS[line.tone]);
  }

  #toggle() {
    if (this.#timer) this.#stop();
    else {
      if (this.#elapsedS >= this.lengthS) this.#seek(0);
      const stepS = (this.speed * TICK_MS) / 1000;
      this.#timer = setInterval(() => this.#seek(this.#elapsedS + stepS), TICK_MS);
    }
    this.#onChange();
  }

  #stop() {
    clearInterval(this.#timer);
    this.#timer = null;
  }

  #seek(elapsedS) {
    const { frames, lines } = this.#recording;
    this.#elapsedS = Math.min(elapsedS, this.lengthS);
    if (elapsedS >= this.lengthS) this.#stop();
    this.frame = frames.findLast((frame) => frame.time - this.began <= this.#elapsedS);
    this.lines = lines.filter((line) => line.time - this.began <= this.#elapsedS);
    this.#onChange();
  }
}
