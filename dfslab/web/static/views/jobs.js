// Jobs: their progress, attempts, shuffle, counters and failures.

import { h } from "../lib/dom.js";
import { answered, badge, link, meter, note, panel, racksOf, table } from "../lib/parts.js";
import { linkTo } from "../lib/route.js";
import { duration, number, printable, size } from "../lib/text.js";
import { LOCALITIES, taskName, timeline } from "./timeline.js";

export const title = "Jobs";

export function questions({ job, attempt, on }, isLive, answers) {
  const shown = job ?? answers.jobs?.value?.[0]?.job;
  return {
    jobs: {},
    job: shown && { job: shown },
    log: isLive && job && attempt && { job, attempt, node: on },
  };
}

export function draw(page) {
  const { answers, route } = page;
  const hasNone = !route.job && answers.jobs?.value?.length === 0;
  const detail = hasNone
    ? h("p.empty", null, "No job has run yet. Start one with “dfs run”, and it appears here.")
    : answered(answers.job ?? (answers.jobs?.error && answers.jobs), (job) => jobDetail(page, job));
  const follow = route.job && link({ job: "", attempt: "", on: "" }, "Follow the newest");
  return h(
    ".beside.jobs",
    null,
    h(
      "aside",
      null,
      panel(
        "Jobs",
        follow,
        answered(answers.jobs, (jobs) => jobList(page, jobs)),
      ),
    ),
    h(".stack", null, detail),
  );
}

const jobBadge = ({ state, waiting_for }) => badge(waiting_for ? "waiting" : state);

function jobList({ answers, source }, jobs) {
  const shown = answers.job?.value?.report.job;
  const byline = (user) => source.account === "administrator" && ` · ${printable(user)}`;
  const entry = ({ job, name, user, ...status }) =>
    h(
      "li",
      { key: job },
      h(
        "a",
        { href: linkTo({ job, attempt: "", on: "" }), "aria-current": job === shown && "true" },
        h(
          "span.name",
          null,
          printable(name),
          h("small", null, job, byline(user)),
          status.waiting_for ? h("small.wait", null, `Waiting for ${status.waiting_for}`) : null,
        ),
        jobBadge(status),
      ),
    );
  return h("ul.entries", null, jobs.map(entry));
}

function jobDetail(page, job) {
  const { report, progress, shuffle, attempts_left_out } = job;
  const tookS = Math.max(0, (report.ended ?? page.frame.time) - report.started);
  const waitingFor = progress?.waiting_for || report.waiting_for;
  const itsEvents = { view: "events", job: report.job, file: "", chunk: "", node: "", namenode: "" };
  const chosen = report.attempts.find(({ attempt }) => attempt === page.route.attempt);
  return [
    panel(
      printable(report.name),
      [link(itsEvents, "Its events"), h("span.note", null, duration(tookS)), jobBadge(report)],
      progress && phases(progress),
      waitingFor ? h("p.wait", null, `Waiting for ${waitingFor}.`) : null,
      report.error ? h("p.note.problem", null, report.error) : null,
      timeline(page, job),
      attempts_left_out > 0 && note(`${number(attempts_left_out)} earlier attempts are left out.`),
    ),
    chosen && attemptDetail(page, chosen),
    report.failure && failure(report.failure, job.whereabouts),
    h(".pair", { key: "pair" }, shuffleTable(page, shuffle), counters(report.step_counters)),
  ];
}

function phases({ step, steps, maps, reducers, map_fraction, reduce_fraction }) {
  const phase = (name, tasks, fraction) => {
    const words = `${Math.floor(100 * fraction)}% of ${number(tasks)}`;
    return tasks > 0 && h("span.phase", null, h("b", null, name), meter(fraction, words), words);
  };
  return h(
    ".phases",
    null,
    steps > 1 && h("b", null, `Step ${step + 1} of ${steps}`),
    phase("Map", maps, map_fraction),
    phase("Reduce", reducers, reduce_fraction),
  );
}

function attemptDetail({ answers, source }, attempt) {
  const { node, speculative, locality, why_here, reason, traceback } = attempt;
  const role = speculative ? "A backup, on" : "On";
  const log = (text) =>
    text ? [note("Its log:"), h("pre.log", { tabindex: 0 }, text)] : note("It printed nothing.");
  return panel(
    `Step ${attempt.step + 1}, ${taskName(attempt)}`,
    [badge(attempt.state), link({ attempt: "", on: "" }, "Close")],
    h("p", null, `${role} ${node} (${LOCALITIES[locality]}), because ${why_here}.`),
    reason ? h("p.note.problem", null, reason) : null,
    traceback ? h("pre.traceback", { tabindex: 0 }, traceback) : null,
    source.isLive && answered(answers.log, log),
  );
}

function failure({ summary, traceback, hint, log_tail }, whereabouts) {
  const keepingTabs = (text) => text.split("\t").map(printable).join("\t");
  const where = ([words, record]) => [
    h("p.whereabouts", null, keepingTabs(words[0].toUpperCase() + words.slice(1))),
    record != null && h("pre.record", { tabindex: 0 }, keepingTabs(record)),
  ];
  return panel(
    "Why it failed",
    null,
    h("pre.traceback", { tabindex: 0 }, traceback || summary),
    whereabouts.map(where),
    hint ? h("p", null, `Hint: ${hint}`) : null,
    log_tail ? [note("The last that it printed:"), h("pre", { tabindex: 0 }, log_tail)] : null,
  );
}

function shuffleTable({ frame }, shuffle) {
  if (!shuffle.length) return panel("Shuffle", null, note("No reducer has finished."));
  const sum = (flows) => flows.reduce((total, [, , bytes]) => total + bytes, 0);
  const most = Math.max(1, ...shuffle.map(([, , bytes]) => bytes));
  const racks = racksOf(frame).map(([name]) => name);
  const [sources, targets] = [0, 1].map((end) =>
    racks.filter((r) => shuffle.some((f) => f[end] === r)),
  );
  const cell = (from) => (to) => {
    const bytes = sum(shuffle.filter((flow) => flow[0] === from && flow[1] === to));
    return h(
      "td.amount",
      { class: from === to ? "within" : "across" },
      from === to && h("small", null, "same rack"),
      size(bytes),
      meter(bytes / most, size(bytes)),
    );
  };
  const row = (from) => h("tr", null, h("th", null, `from ${from}`), targets.map(cell(from)));
  const across = sum(shuffle.filter(([from, to]) => from !== to));
  return panel(
    "Shuffle",
    h("span.note", null, `${size(across)} of ${size(sum(shuffle))} crossed racks`),
    h(
      ".scroller.shuffle",
      null,
      table(["", ...targets.map((to) => `>to ${to}`)], sources.map(row)),
    ),
  );
}

function counters(steps) {
  const labelOf = (group, name) => (group === "minidfs" ? name : `${group}: ${name}`);
  const columns = steps.map(
    (groups) =>
      new Map(
        Object.entries(groups).flatMap(([group, amounts]) =>
          Object.entries(amounts).map(([name, amount]) => [labelOf(group, name), amount]),
        ),
      ),
  );
  const row = (label) =>
    h(
      "tr",
      null,
      h("th", null, label),
      columns.map((amounts) =>
        h("td.amount", null, amounts.has(label) && number(amounts.get(label))),
      ),
    );
  const labels = [...new Set(columns.flatMap((amounts) => [...amounts.keys()]))].sort();
  const headings = ["", ...steps.map((_, step) => `>step ${step + 1}`)];
  return panel("Counters", null, h(".scroller", null, table(headings, labels.map(row))));
}
