// A recording that is embedded in the page. It answers as the cluster did at the chosen moment.
//
// It is a story in steps. Each has a caption and a picture, and other pictures lie between them.

import { h } from "../lib/dom.js";
import { SIGNS } from "../lib/parts.js";
import { currentRoute, linkTo } from "../lib/route.js";
import { recordedStory } from "./stories.js";

const GLANCE_S = 2;
const WORDS_PER_S = 3;
const LONGEST_WAIT_S = 5; // A longer time between two steps is played faster.
const AFTERGLOW_S = 2;
const LONG_CAPTION = 200;
const STEPS_BY_KEY = { ArrowLeft: -1, ArrowRight: 1, PageUp: -1, PageDown: 1 };

export class ReplaySource {
  isLive = false;
  trouble = null;
  #recording;
  #steps;
  #onChange;
  #picture = 0; // The index of the frame that is shown.
  #place = 0; // The index of the last step that it has reached.
  #timer = null;

  /** From JSON that is gzipped, and then in base 64. */
  static async unpack(text) {
    const packed = new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);
    const json = packed.stream().pipeThrough(new DecompressionStream("gzip"));
    return new ReplaySource(await new Response(json).json());
  }

  constructor(recording) {
    this.#recording = recording;
    this.title = recording.title;
    this.#steps = recording.steps.map(({ focus: { view = "cluster", ...choices }, ...step }, n) => ({
      ...step,
      picture: recording.frames.findIndex((frame) => frame.time === step.time),
      address: `#${view}?${new URLSearchParams({ step: n + 1, ...choices })}`,
    }));
  }

  start(onChange) {
    this.#onChange = onChange;
    addEventListener("keydown", (event) => this.#onKey(event));
    addEventListener("hashchange", () => {
      if (this.#placeInAddress() !== this.#place) this.#openAddress();
    });
    this.#openAddress();
  }

  async ask(name, parameters) {
    if (name === "story") return recordedStory(this.lines, parameters);
    const changes = this.#recording.answers[[name, ...Object.values(parameters)].join(" ")];
    const answer = changes?.findLast(([time]) => time <= this.frame.time)?.[1];
    if (answer != null) return answer;
    if (this.frame.chunks == null) throw new Error("No active NameNode answers at this moment.");
    throw new Error("The recording does not hold this at the chosen time.");
  }

  timeOf = (time) => `${Math.max(0, time - this.#recording.began).toFixed(1)} s`;

  /** How long an order is drawn as traffic. A fault clears away what came before it. */
  get afterglowS() {
    const { frames } = this.#recording;
    const reached = this.#steps.slice(0, this.#place + 1);
    const beforeFault = reached[reached.findLastIndex(({ tone }) => tone === "bad") - 1];
    const sinceLastPictureS = this.frame.time - (frames[this.#picture - 1]?.time ?? 0);
    const sinceFaultS = this.frame.time - (beforeFault?.time ?? 0);
    return Math.min(Math.max(AFTERGLOW_S, sinceLastPictureS), sinceFaultS);
  }

  controls() {
    const [place, count] = [this.#place, this.#steps.length];
    const mover = (label, by, isAtEnd) =>
      h("button", { "aria-disabled": isAtEnd && "true", onclick: () => this.#move(by) }, label);
    const where = `Step ${place + 1} of ${count}`;
    const slider = h("input", {
      type: "range",
      "aria-label": "Time",
      "aria-valuetext": `${where}, at ${this.timeOf(this.frame.time)}`,
      min: 0,
      max: count - 1,
      step: "any",
      value: this.#position(),
      oninput: ({ target }) => this.#slideTo(Number(target.value)),
      onchange: ({ target }) => (target.value = this.#position()),
    });
    return h(
      "footer.replay",
      { key: "replay" },
      this.#caption(),
      h(
        ".moves",
        null,
        mover("Previous", -1, this.#picture === 0),
        h("button.primary", { onclick: () => this.#toggle() }, this.#timer ? "Pause" : "Play"),
        mover("Next", 1, place === count - 1),
      ),
      h(
        ".track",
        { style: `--steps: ${count}` },
        slider,
        h(
          ".marks",
          null,
          this.#steps.map((step, n) => this.#mark(step, n)),
        ),
      ),
      h("span.elapsed", null, where, h("time", null, this.timeOf(this.frame.time))),
    );
  }

  #caption() {
    const step = this.#steps[this.#place];
    const { tone, text, comment } = step;
    const isDwelling = this.#timer && this.#picture === step.picture;
    return h(
      "p.caption",
      {
        class: `${tone} ${text.length + comment.length > LONG_CAPTION ? "long" : ""}`,
        "aria-live": "polite",
      },
      h("strong", null, text),
      " ",
      h("span", null, comment),
      isDwelling && h("span.dwell", { key: this.#place, style: `--dwell: ${readingS(step)}s` }),
    );
  }

  #mark({ tone, text, comment }, place) {
    const words = `Step ${place + 1}: ${text} ${comment}`.trim();
    const props = {
      class: tone,
      title: words,
      "aria-label": words,
      "aria-current": place === this.#place && "step",
      onclick: () => this.#goTo(place),
    };
    return h("button.mark", props, h("span", null, tone === "plain" ? "•" : SIGNS[tone]));
  }

  // Moving by hand. Each of these stops the playing.

  #onKey(event) {
    const by = STEPS_BY_KEY[event.key];
    const isTaken = event.target.matches("input:not([type=range]), select, pre, .scroller");
    if (!by || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (event.shiftKey) {
      this.#stop();
      this.#show(this.#picture + by, this.#isOnTheStory());
    } else this.#move(by);
  }

  /** From between two steps, back is to the first of them. */
  #move(by) {
    const isBetween = this.#picture > this.#steps[this.#place].picture;
    this.#goTo(by < 0 && isBetween ? this.#place : this.#place + by);
  }

  #goTo(place) {
    this.#stop();
    this.#show(this.#steps[clamp(place, this.#steps)].picture, true);
    location.replace(this.#steps[this.#place].address);
  }

  #slideTo(position) {
    const [from, to] = this.#picturesAround(Math.floor(position));
    this.#stop();
    this.#show(Math.round(from + (position % 1) * (to - from)), this.#isOnTheStory());
  }

  /** An address with nothing but a step in it gets that step's view. */
  #openAddress() {
    const { step, view, ...choices } = currentRoute();
    const place = this.#placeInAddress();
    if (!/^#\w/.test(location.hash) && !Object.keys(choices).length) return this.#goTo(place);
    this.#stop();
    this.#place = place;
    this.#show(this.#steps[place].picture);
  }

  #placeInAddress() {
    return clamp((parseInt(currentRoute().step) || 1) - 1, this.#steps);
  }

  /** Whoever has chosen a view of their own keeps it while they slide through time. */
  #isOnTheStory() {
    return location.hash === this.#steps[this.#place].address;
  }

  // Playing

  #toggle() {
    if (this.#timer) this.#stop();
    else {
      if (this.#place === this.#steps.length - 1) this.#goTo(0);
      this.#playOn();
    }
    this.#onChange();
  }

  #playOn() {
    const [step, next] = this.#steps.slice(this.#place);
    if (!next) return this.#stop();
    const speed = Math.max(1, (next.time - step.time) / LONGEST_WAIT_S);
    const gapS = (this.#recording.frames[this.#picture + 1].time - this.frame.time) / speed;
    const advance = () => {
      this.#show(this.#picture + 1, true);
      this.#playOn();
    };
    this.#timer = setTimeout(advance, 1000 * (this.#picture === step.picture ? readingS(step) : gapS));
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#timer = null;
  }

  // Where it stands

  /** On reaching another step, it puts that in the address, and `withView` what it is about. */
  #show(picture, withView) {
    const { frames, lines } = this.#recording;
    this.#picture = clamp(picture, frames);
    this.frame = frames[this.#picture];
    this.lines = lines.filter((line) => line.time <= this.frame.time);
    const place = this.#steps.findLastIndex((step) => step.picture <= this.#picture);
    if (place !== this.#place) {
      this.#place = place;
      location.replace(withView ? this.#steps[place].address : linkTo({ step: place + 1 }));
    }
    this.#onChange();
  }

  /** On the slider, where the steps are evenly spaced, however close they are in time. */
  #position() {
    const [from, to] = this.#picturesAround(this.#place);
    return this.#place + (this.#picture - from) / (to - from || 1);
  }

  #picturesAround(place) {
    return [place, place + 1].map((n) => this.#steps[clamp(n, this.#steps)].picture);
  }
}

const clamp = (index, list) => Math.max(0, Math.min(index, list.length - 1));

function readingS({ text, comment }) {
  return GLANCE_S + `${text} ${comment}`.trim().split(/\s+/).length / WORDS_PER_S;
}
