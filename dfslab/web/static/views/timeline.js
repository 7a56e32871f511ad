// A job's attempts against time, with a lane for each node.

import { h } from "../lib/dom.js";
import { racksOf } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { duration } from "../lib/text.js";

export const LOCALITIES = { node: "node-local", rack: "rack-local", remote: "across racks" };

const ENDINGS = { failed: "✕", killed: "⊘", lost: "?" };

export const taskName = ({ kind, task }) => `${kind} ${task}`;

export function timeline({ frame, route }, report) {
  const end = Math.max(report.ended ?? frame.time, ...report.attempts.map((a) => a.started));
  const spanS = Math.max(0.001, end - report.started);
  const percent = (seconds) => `${(100 * seconds) / spanS}%`;
  const byNode = Map.groupBy(report.attempts, (attempt) => attempt.node);

  const bar = ([attempt, row]) => {
    const { state, locality, speculative, kind } = attempt;
    const tookS = Math.max(0, (attempt.ended ?? end) - attempt.started);
    const role = speculative ? ", a backup" : "";
    const words = `${taskName(attempt)}${role}, ${LOCALITIES[locality]}, ${state}, ${duration(tookS)}`;
    const left = percent(attempt.started - report.started);
    return h(
      "a.attempt",
      {
        key: attempt.attempt,
        class: `near-${locality} ${state} ${kind} ${speculative ? "backup" : ""}`,
        style: `left: ${left}; width: ${percent(tookS)}; --row: ${row}`,
        href: linkTo({ job: report.job, attempt: attempt.attempt, on: attempt.node }),
        title: words,
        "aria-label": words,
        "aria-current": attempt.attempt === route.attempt && "true",
      },
      h(
        "span",
        null,
        ENDINGS[state],
        speculative && "»",
        `${kind[0].toUpperCase()}${attempt.task}`,
      ),
    );
  };
  const lane = (node, index) => {
    const placed = inRows(byNode.get(node.name) ?? [], end);
    const rows = 1 + Math.max(0, ...placed.map(([, row]) => row));
    return h(
      ".lane",
      { key: node.name, class: !index && "opens-rack", style: `--rows: ${rows}` },
      h("span.name", null, node.name),
      h(".bars", null, placed.map(bar)),
    );
  };
  const isDense = frame.nodes.length > 16;
  const shown = (nodes) => (isDense ? nodes.filter((node) => byNode.has(node.name)) : nodes);
  const tick = (seconds) => h("span", { style: `left: ${percent(seconds)}` }, duration(seconds));
  return h(
    ".timeline",
    { key: "timeline", class: isDense && "dense" },
    racksOf(frame).map(([, nodes]) => shown(nodes).map(lane)),
    h(".lane.axis", { key: "axis" }, h("span.name"), h(".bars", null, ticksUpTo(spanS).map(tick))),
    key(),
  );
}

/** Each attempt with a row, so that those of a node with several slots do not overlap. */
function inRows(attempts, end) {
  const freeFrom = [];
  return attempts.map((attempt) => {
    const free = freeFrom.findIndex((time) => time <= attempt.started);
    const row = free < 0 ? freeFrom.length : free;
    freeFrom[row] = attempt.ended ?? end;
    return [attempt, row];
  });
}

function ticksUpTo(spanS) {
  const power = 10 ** Math.floor(Math.log10(spanS / 8));
  const stepS = [1, 2, 5, 10].map((factor) => factor * power).find((step) => spanS / step <= 8);
  return Array.from({ length: Math.ceil((0.95 * spanS) / stepS) }, (_, index) => index * stepS);
}

function key() {
  const sample = (classes, sign, words) =>
    h("li", null, h("span.attempt", { class: classes }, h("span", null, sign)), words);
  return h(
    "ul.key",
    { key: "key" },
    Object.entries(LOCALITIES).map(([locality, words]) => sample(`near-${locality}`, "", words)),
    sample("failed", ENDINGS.failed, "failed"),
    sample("killed", ENDINGS.killed, "killed"),
    sample("lost", ENDINGS.lost, "lost"),
    sample("backup", "»", "backup"),
    h("li", null, "M map, R reduce"),
  );
}
