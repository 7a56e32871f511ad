// The page: a source of frames, the chosen view, and the answers to that view's questions.
//
// A view has `questions(route, isLive, answers)`, which names what it needs besides the frame, and
// `draw(page)`. It keeps no state, so a live cluster and a replay are drawn alike.

import { h, patch } from "./lib/dom.js";
import { Notices } from "./lib/notices.js";
import { SIGNS } from "./lib/parts.js";
import { currentRoute, linkTo } from "./lib/route.js";
import { drawSkips, skipToNextPart } from "./lib/skips.js";
import { LiveSource } from "./sources/live.js";
import { ReplaySource } from "./sources/replay.js";
import * as cluster from "./views/cluster.js";
import * as events from "./views/events.js";
import * as files from "./views/files.js";
import * as jobs from "./views/jobs.js";

const VIEWS = { cluster, files, jobs, events };
const REST_FACTOR = 4; // A costly question is asked less often, so as not to slow the cluster.
const MAX_REST_MS = 5000;
const FACTS_REST_MS = 2000;

const recording = document.getElementById("recording");
const source = recording ? await ReplaySource.unpack(recording.textContent) : new LiveSource();
const known = new Map(); // By question: its latest answer, and whether another is on its way.
const notices = new Notices(drawSoon);
let knownUnder = {}; // The account and the banner when the answers were last looked over.
let isDrawDue = false;

const viewOf = (route) => (Object.hasOwn(VIEWS, route.view) ? VIEWS[route.view] : cluster);

const answersSoFar = () => Object.fromEntries([...known.values()].map((e) => [e.name, e.answer]));

function questions() {
  const route = currentRoute();
  const all = Object.entries(viewOf(route).questions(route, source.isLive, answersSoFar()));
  const asked = all.filter(([, parameters]) => parameters);
  return new Map(asked.map((question) => [JSON.stringify(question), question]));
}

/** Asks the view's questions afresh, or with `onlyNew` just those that an answer has raised. */
function refresh({ onlyNew } = {}) {
  dropWhatIsOutdated();
  const wanted = source.frame ? questions() : new Map();
  for (const key of known.keys()) if (!wanted.has(key)) known.delete(key);
  for (const [key, [name, parameters]] of wanted) {
    if (!known.has(key)) known.set(key, { name });
    const entry = known.get(key);
    const isSettled = onlyNew ? entry.answer : source.isLive && isResting(entry);
    if (!entry.isPending && !isSettled) ask(entry, parameters);
  }
  drawSoon();
}

/** Another tab can log in as someone else. And no answer may lag behind the banner. */
function dropWhatIsOutdated() {
  const now = { account: source.account, headline: source.frame?.verdict.headline };
  if (now.account !== knownUnder.account) known.clear();
  if (now.headline !== knownUnder.headline) endRests();
  knownUnder = now;
}

function endRests() {
  for (const entry of known.values()) if (entry.restsUntilMs < Infinity) entry.restsUntilMs = 0;
}

const isResting = ({ restsUntilMs }) => performance.now() < restsUntilMs;

/** Only a preview is never asked for again, since its question changes whenever its file does. */
function restMs({ name, answer }, tookMs) {
  if (name === "preview" && answer.value) return Infinity;
  if (name === "job" && answer.value?.is_final) return MAX_REST_MS;
  const leastMs = name === "folder-facts" ? FACTS_REST_MS : 0;
  return Math.min(MAX_REST_MS, Math.max(leastMs, REST_FACTOR * tookMs));
}

/** While `web` is out of reach an old answer stays, and the banner says that it is old. */
async function ask(entry, parameters) {
  const beganMs = performance.now();
  entry.isPending = true;
  entry.answer = await source.ask(entry.name, parameters).then(
    (value) => ({ value }),
    (error) => (error.isOutOfReach && entry.answer) || { error: error.message },
  );
  entry.isPending = false;
  entry.restsUntilMs = beganMs + restMs(entry, performance.now() - beganMs);
  refresh({ onlyNew: true });
}

/** Says `words` while `work` goes on, and afterwards why it failed, if it did. */
async function perform(words, work) {
  await notices.during(words, work);
  endRests();
  refresh();
}

function drawSoon() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  const route = currentRoute();
  const view = viewOf(route);
  const answers = answersSoFar();
  const page = { source, route, answers, perform, frame: source.frame, lines: source.lines };
  const content = source.frame && view.draw(page);
  const parts = [
    masthead(view),
    banner(source.trouble ?? source.frame?.verdict),
    h("main", { key: route.view, class: source.trouble && "old" }, content),
    notices.draw(),
    source.controls?.(),
  ];
  patch(document.getElementById("app"), parts.filter(Boolean));
  drawSkips();
  if (source.frame) view.afterDraw?.(page);
}

function masthead(chosen) {
  const tabs = Object.entries(VIEWS).map(([view, module], index) =>
    h(
      "a",
      { href: linkTo({ view }), "aria-current": module === chosen && "page" },
      h("kbd", { "aria-hidden": "true" }, index + 1),
      module.title,
    ),
  );
  const kind = source.isTemporary ? "Temporary cluster" : "";
  const subject = source.account ? ["Logged in as ", h("b", null, source.account)] : kind;
  return h(
    "header.masthead",
    null,
    h("h1", null, "mini", h("b", null, "dfs")),
    h("nav", { "aria-label": "Views" }, tabs),
    h("span.subject", null, source.isLive ? subject : `Replay: ${source.title}`),
    h("button", { onclick: switchTheme }, isDark() ? "Light theme" : "Dark theme"),
  );
}

function banner(verdict) {
  const { tone, headline, detail } = verdict ?? { tone: "plain", headline: "Connecting…" };
  return h(
    ".banner",
    { class: tone },
    h("span.sign", { "aria-hidden": "true" }, SIGNS[tone]),
    h("strong", { role: "status" }, headline),
    h("span", null, detail),
  );
}

function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

function switchTheme() {
  const theme = isDark() ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  drawSoon();
  localStorage.setItem("minidfs-theme", theme);
}

function onKey(event) {
  const view = Object.keys(VIEWS)[Number(event.key) - 1];
  const isTyping = event.target.matches("input[type=search], select");
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (isShortcut) return;
  if (view && !isTyping) location.hash = linkTo({ view });
  if (event.key === "/") {
    event.preventDefault(); // No name has one, so it is of no use in a search either.
    skipToNextPart();
  }
}

addEventListener("hashchange", refresh);
addEventListener("resize", drawSoon);
addEventListener("keydown", onKey);
source.start(refresh);
document.documentElement.dataset.theme = localStorage.getItem("minidfs-theme") ?? "";
