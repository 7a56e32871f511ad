// A job's attempts against time, with a lane for each node.

import { h } from "../lib/dom.js";
import { racksOf } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { countOf, duration } from "../lib/text.js";

export const LOCALITIES = { node: "node-local", rack: "rack-local", remote: "across racks" };

const ENDINGS = { failed: "✕", killed: "⊘", lost: "?" };
const MAX_IDLE_LANES = 32;
const LABEL_SHARE = 0.12; // Of the width: what a label on the top lanes may need.

export const taskName = ({ kind, task }) => `${kind} ${task}`;

/** Words that show only as far as they fit, each whole or not at all, and never past their box. */
const fitting = (...words) => words.filter(Boolean).map((word) => h("span", null, word));

export function timeline({ frame, route }, { report, absences, takeovers }) {
  const end = Math.max(report.ended ?? frame.time, ...report.attempts.map((a) => a.started));
  const spanS = Math.max(0.001, end - report.started);
  const percent = (seconds) => `${(100 * seconds) / spanS}%`;
  const leftOf = (time) => percent(Math.max(0, time - report.started));
  const extent = (from, to) =>
    `left: ${leftOf(from)}; width: ${percent(Math.max(0, to - Math.max(from, report.started)))}`;
  const byNode = Map.groupBy(report.attempts, (attempt) => attempt.node);
  const absent = Map.groupBy(absences, (absence) => absence.node);

  const bar = ([attempt, row]) => {
    const { state, locality, speculative, kind } = attempt;
    const tookS = Math.max(0, (attempt.ended ?? end) - attempt.started);
    const role = speculative ? ", a backup" : "";
    const step = `Step ${attempt.step + 1}`;
    const words = `${step}, ${taskName(attempt)}${role}, ${LOCALITIES[locality]}, ${state}, ${duration(tookS)}`;
    const signs = `${ENDINGS[state] ?? ""}${speculative ? "»" : ""}`;
    return h(
      "a.attempt.fitting",
      {
        key: attempt.attempt,
        class: `near-${locality} ${state} ${kind} ${speculative ? "backup" : ""}`,
        style: `${extent(attempt.started, attempt.ended ?? end)}; --row: ${row}`,
        href: linkTo({ job: report.job, attempt: attempt.attempt, on: attempt.node }),
        title: words,
        "aria-label": words,
        "aria-current": attempt.attempt === route.attempt && "true",
      },
      fitting(signs, `${kind[0].toUpperCase()}${attempt.task}`),
    );
  };
  const absence = ({ node, state, began, ended }) => {
    const since = began < report.started ? "before the job" : duration(began - report.started);
    const props = {
      key: `${state} ${began}`,
      class: state,
      style: extent(began, ended ?? end),
      title: `${node} is ${state}, from ${since}`,
    };
    return h("span.absence.fitting", props, state === "dead" && fitting("✕", "dead"));
  };
  const lane = ({ name }, index) => {
    const placed = inRows(byNode.get(name) ?? [], (attempt) => attempt.ended ?? end);
    const gaps = absent.get(name) ?? [];
    const hasDied = gaps.some(({ state }) => state === "dead");
    return h(
      ".lane",
      { key: name, class: !index && "opens-rack", style: rowsOf(placed), "data-lane": name },
      h("span.name", { class: hasDied && "died" }, name, hasDied && " ✕"),
      h(".bars", null, gaps.map(absence), placed.map(bar)),
    );
  };
  /** A lane of named spans. A name may be longer than its span, so it is given room of its own. */
  const heading = (name, spans) => {
    const roomS = LABEL_SHARE * spanS;
    const labels = spans.map((span) => ({ ...span, started: Math.min(span.from, end - roomS) }));
    const placed = inRows(labels, ({ started, to }) => Math.max(to, started + roomS));
    const mark = ([{ from, to, started, words, title }, row]) => [
      h("span.span", { style: `${extent(from, to)}; --row: ${row}`, title }),
      h("span.label", { style: `left: ${leftOf(started)}; --row: ${row}`, title }, words),
    ];
    const bars = h(".bars", null, placed.map(mark));
    const props = { key: name, style: rowsOf(placed) };
    return spans.length > 0 && h(".lane.heading", props, h("span.name", null, name), bars);
  };
  const takeover = ([time, name]) => ({ from: time, to: time, words: name, title: `${name} took over` });
  const isShown = ({ name }) =>
    frame.nodes.length <= MAX_IDLE_LANES || byNode.has(name) || absent.has(name);
  const racks = racksOf(frame).map(([, nodes]) => nodes.filter(isShown));
  const tick = (seconds) => h("span", { style: `left: ${percent(seconds)}` }, duration(seconds));
  return h(
    ".timeline",
    { key: "timeline", style: `--lanes: ${racks.flat().length || 1}` },
    heading("steps", stepsOf(report, end)),
    heading("failover", takeovers.map(takeover)),
    racks.map((nodes) => nodes.map(lane)),
    h(".lane.axis", { key: "axis" }, h("span.name"), h(".bars", null, ticksUpTo(spanS).map(tick))),
    key(),
  );
}

/** Each step, from its first attempt to the end of its last. */
function stepsOf({ attempts }, end) {
  return [...Map.groupBy(attempts, (attempt) => attempt.step)].map(([step, own]) => {
    const tasks = (kind) => new Set(own.filter((a) => a.kind === kind).map((a) => a.task)).size;
    const words = `Step ${step + 1}`;
    return {
      from: Math.min(...own.map((attempt) => attempt.started)),
      to: Math.max(...own.map((attempt) => attempt.ended ?? end)),
      words,
      title: `${words}: ${countOf(tasks("map"), "map")}, ${countOf(tasks("reduce"), "reducer")}`,
    };
  });
}

/** Each thing with a row, so that none overlap, as those of a node with several slots would. */
function inRows(things, endOf) {
  const freeFrom = [];
  return things.map((thing) => {
    const free = freeFrom.findIndex((time) => time <= thing.started);
    const row = free < 0 ? freeFrom.length : free;
    freeFrom[row] = endOf(thing);
    return [thing, row];
  });
}

const rowsOf = (placed) => `--rows: ${1 + Math.max(0, ...placed.map(([, row]) => row))}`;

function ticksUpTo(spanS) {
  const power = 10 ** Math.floor(Math.log10(spanS / 8));
  const stepS = [1, 2, 5, 10].map((factor) => factor * power).find((step) => spanS / step <= 8);
  return Array.from({ length: Math.ceil((0.95 * spanS) / stepS) }, (_, index) => index * stepS);
}

function key() {
  const sample = (classes, sign, words, kind = "attempt") =>
    h("li", null, h("span.fitting", { class: `${kind} ${classes}` }, fitting(sign)), words);
  return h(
    "ul.key",
    { key: "key" },
    Object.entries(LOCALITIES).map(([locality, words]) => sample(`near-${locality}`, "", words)),
    sample("failed", ENDINGS.failed, "failed"),
    sample("killed", ENDINGS.killed, "killed"),
    sample("lost", ENDINGS.lost, "lost"),
    sample("backup", "»", "backup"),
    sample("stale", "", "node silent", "absence"),
    sample("dead", "✕", "node dead", "absence"),
    h("li", null, "M map, R reduce"),
  );
}
