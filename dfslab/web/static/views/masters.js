// The clients, the NameNodes and the scheduler, in a row above the racks.

import { h } from "../lib/dom.js";
import { badge, isHalted, toneOf } from "../lib/parts.js";
import { number } from "../lib/text.js";
import { switches } from "./breaking.js";

export function masters(page) {
  return h(
    "section.masters",
    { "aria-label": "NameNodes and scheduler" },
    h(".master.client", { "data-node": "client" }, h("strong", null, "Clients")),
    namenodes(page),
    scheduler(page),
  );
}

/** The first buttons act on all of them. */
function namenodes(page) {
  const members = page.frame.namenodes;
  const processes = members.map(({ process }) => process);
  const areSeveral = members.length > 1;
  return h(
    ".master.namenodes",
    { class: !members.some(({ role }) => role === "active") && "bad" },
    h(
      ".member.all",
      null,
      h("strong", null, areSeveral ? "NameNodes" : "NameNode"),
      areSeveral && h("small", null, `${Math.floor(members.length / 2) + 1} of ${members.length} needed`),
      areSeveral && switches(page, "namenode", processes),
    ),
    members.map((member) => namenode(page, member)),
  );
}

function namenode(page, { name, process, role, claim }) {
  const state = role ?? (isHalted(process) ? process : stateBy(claim));
  const committed = claim && `Its log is committed up to edit ${number(claim.committed)}`;
  const position = claim && `term ${claim.term}, edit ${number(claim.last_index)}`;
  const classes = [toneOf(state), isHalted(process) && "halted", role === "active" && "active"];
  return h(
    ".member",
    { key: name, class: classes.filter(Boolean).join(" "), "data-namenode": name },
    h(".top", null, h("b", null, name), badge(state)),
    h("small.position", { title: committed }, position ?? "no answer"),
    switches(page, name, [process]),
  );
}

/** One that is neither active nor standing by goes by its own word, which is Raft's. */
function stateBy(claim) {
  if (!claim) return "silent";
  return claim.hindrance || (claim.role === "trial" ? "pre-vote" : claim.role);
}

function scheduler(page) {
  const { has_scheduler, scheduler, schedulers } = page.frame;
  const state = has_scheduler ? "active" : isHalted(scheduler) ? scheduler : "none active";
  const halted = schedulers.filter(isHalted).length;
  return h(
    ".master.scheduler",
    { class: !has_scheduler && "warn" },
    h(
      ".member",
      null,
      h("strong", null, "Scheduler"),
      h(
        ".top",
        null,
        badge(state),
        halted > 0 && has_scheduler && h("small", null, `${halted} down`),
      ),
      switches(page, "scheduler", schedulers),
    ),
  );
}
