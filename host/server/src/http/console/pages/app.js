// One app: why it waits, what it runs, and what preemption has done to it and for it.

/** @import { AppDetail, AskExplanation, Explanation, Gang, LabelRule, Preemption, Route, Verdict, View } from "../types" */
/** @import { Column } from "../table.js" */
import { find } from "../api.js";
import { el } from "../dom.js";
import { count, counted, duration, significant, size, time } from "../format.js";
import { field, form, onSubmit, textOf } from "../forms.js";
import { appLink, badge, containers, facts, nodeLink, note, queueLink, section } from "../parts.js";
import { addressWith } from "../route.js";
import { PAGE_ROWS, table } from "../table.js";
import { CAUSES, FINAL_CAUSES, MISFITS, OBSTACLES, RULES } from "../words.js";

/** An explanation scores every node, so one is kept for this many times as long as it took. */
const REST = 100;
const LONGEST_REST_MS = 30_000;

/** @type {{about: string, until: number, explanation: Explanation | null} | undefined} */
let kept;
let isNodeUnknown = false;

/** It is asked for at once if the app's standing has changed. @param {string} name @param {string | undefined} node @param {AppDetail | null} app */
async function explain(name, node, app) {
  const [about, start] = [JSON.stringify([name, node, app?.cause, app?.arrived_ms]), Date.now()];
  if (kept?.about !== about || start >= kept.until) {
    const path = ["apps", name, "explanation"];
    const asked = await find(path, { node });
    const explanation = asked ?? (node ? await find(path) : null);
    isNodeUnknown = asked !== explanation;
    kept = {
      about,
      explanation,
      until: start + Math.min(REST * (Date.now() - start), LONGEST_REST_MS),
    };
  }
  return kept.explanation;
}

/** @param {Verdict} verdict */
function standing({ rule, score, parts = [] }) {
  if (rule) return `Ruled out: ${RULES[rule] ?? rule}`;
  const refusers = parts.filter((own) => own.score === null).map((own) => own.policy);
  if (score === null) return `Refused by ${refusers.join(" and ") || "the placement policy"}`;
  const terms = parts.map(
    (own) => `${own.weight} × ${significant(own.score ?? 0, 4)} from ${own.policy}`,
  );
  return `Scores ${significant(score, 4)}${terms.length ? ` = ${terms.join(" + ")}` : ""}`;
}

/** The node that was asked about comes first. @param {Verdict | null} asked @param {Verdict[]} top */
function verdicts(asked, top) {
  /** @type {Column<Verdict>[]} */
  const columns = [
    { heading: "Node", cell: (own) => [nodeLink(own.node), own === asked && " (asked about)"] },
    { heading: "Standing", cell: standing },
    { heading: "Locality", cell: (own) => own.locality },
  ];
  const others = top.filter((own) => own.node !== asked?.node);
  return table(columns, asked ? [asked, ...others] : others, (own) => own.node);
}

/** @param {NonNullable<AskExplanation["limit"]>} limit */
const limit = ({ queue, for_each_user, max, used, reserved, wants }) => [
  queue === null ? "Its own limit" : queueLink(queue),
  ` allows${for_each_user ? " each user" : ""} ${size(max)}; ${size(used) || "none"} is in use`,
  size(reserved) && `, ${size(reserved)} is reserved`,
  `, and this would add ${size(wants)}.`,
];

/** @param {Gang} gang @param {string} cause */
function gang({ min, members, need, with_room, lacks, within }, cause) {
  const canNeverStart = FINAL_CAUSES.includes(cause);
  const lack = with_room < need ? ` The rest come to ${size(lacks)}.` : "";
  return `It needs ${min}${within ? ` within one ${within}` : ""}, and has ${members}. Of the ${need} that must start together, ${with_room} ${canNeverStart ? "would fit in an empty cluster" : "have room"}.${lack}`;
}

/** @param {LabelRule} rule */
function labelRule({ key, values, not }) {
  if (values.length === 0) return `has ${not ? "no " : ""}${key}`;
  return `${key} is ${not ? "not " : ""}${values.join(" or ")}`;
}

/** @param {AskExplanation} ask */
function waitingAsk(ask) {
  const { waiting, cause, misfit, expected_start_ms, preemption_obstacle } = ask;
  const rules = Object.entries(ask.ruled_out).map(([rule, nodes]) =>
    el("div", {}, `${counted(nodes, "node")}: ${RULES[rule] ?? rule}`),
  );
  const constraints = "labels-or-taints" in ask.ruled_out ? ask.constraints : null;
  const unknownStart = ask.protected && "Unknown by the estimates, but no later work may delay it.";
  return section(
    `Why ask ${waiting.ask} waits`,
    el(
      "p",
      { class: "lead" },
      badge(cause),
      misfit && [" ", badge(misfit)],
      " ",
      misfit ? MISFITS[misfit] : CAUSES[cause],
    ),
    facts([
      ["Wants", `${counted(waiting.pending, "container")} of ${size(waiting.size)}`],
      ["Requires", constraints?.requires.map(labelRule).join(", ")],
      ["Tolerates", constraints && (constraints.tolerates.join(", ") || "No taint")],
      ["Limit", ask.limit && limit(ask.limit)],
      ["Gang", ask.gang && gang(ask.gang, cause)],
      ["Reserved node", ask.reserved_node && nodeLink(ask.reserved_node)],
      ["Expected start", expected_start_ms ? time(expected_start_ms) : unknownStart],
      ["Behind", ask.behind && appLink(ask.behind)],
      ["Order key", ask.order_key !== null && significant(ask.order_key, 6)],
      [
        "Room being freed",
        ask.nominated.map((own) => el("div", {}, `${own.containers} on `, nodeLink(own.node))),
      ],
      [
        "Not preempting",
        preemption_obstacle && (OBSTACLES[preemption_obstacle] ?? preemption_obstacle),
      ],
      ["Ruled out", rules],
    ]),
    verdicts(ask.node, ask.top),
  );
}

/** @param {string} title @param {Preemption[]} all */
function preemptions(title, all) {
  /** @type {Column<Preemption>[]} */
  const columns = [
    { heading: "When", cell: (own) => [time(own.at_ms), own.only_observed && " (only observed)"] },
    { heading: "Victim", cell: (own) => appLink(own.app) },
    { heading: "For", cell: (own) => appLink(own.taker) },
    { heading: "Node", cell: (own) => nodeLink(own.node) },
    { heading: "Rule", cell: (own) => own.rule },
    { heading: "Chosen by", cell: (own) => `${own.policy}, revision ${own.revision}` },
  ];
  return (
    all.length > 0 &&
    section(
      title,
      table(columns, all, (own) => own.container),
    )
  );
}

/** @param {Explanation} explanation */
function explained({ fault, short_gangs, asks, placed = [], preempted, victims }) {
  const alarms = short_gangs.map(
    ({ ask, launched, min, deadline_ms }) =>
      `The gang of ask ${ask} has launched ${launched} of ${min}, and is ended at ${time(deadline_ms)} if it stays short.`,
  );
  if (fault) alarms.push(`The placement policy faulted, so these scores are native's: ${fault}`);
  return [
    alarms.map((text) => el("p", { class: "bad" }, text)),
    asks.map(waitingAsk),
    placed.map(({ ask, size: each, on_node, node, top }) =>
      section(
        `Ask ${ask} is placed`,
        note(
          `It has ${counted(on_node, "container")} of ${size(each)} on ${node.node}. This is how nodes would stand now for one more.`,
        ),
        verdicts(node, top),
      ),
    ),
    preemptions("Its containers that were preempted", preempted),
    preemptions("Containers that were preempted for it", victims),
  ];
}

/** @param {AppDetail} app @param {Explanation | null} explanation @param {string} [node] */
function about(app, explanation, node) {
  return section(
    "",
    facts([
      ["State", badge(app.state)],
      ["Queue", queueLink(app.queue)],
      ["User", app.user],
      ["Importance", app.importance !== 0 && `${app.importance}`],
      ["Arrived", time(app.arrived_ms)],
      [
        "Has",
        [
          counted(app.containers, "container"),
          app.containers > 0 && `, charged ${size(app.charge)}`,
        ],
      ],
      ["Wants", app.pending > 0 && `${count(app.pending)} more`],
      ["Has waited", app.waited_ms !== null && duration(app.waited_ms)],
      ["Experiment", explanation?.arm === "candidate" && "The candidate policies decide for it."],
    ]),
    form(
      "ask-about",
      {},
      field("Check a node, to see its score or why it is ruled out", "node", { value: node ?? "" }),
      el("button", {}, "Show"),
    ),
    isNodeUnknown && el("p", { class: "bad" }, `There is no node ${node}.`),
  );
}

/** @param {Route} route @returns {Promise<View>} */
export async function appPage({ path: [, name], query: { node, offset } }) {
  /** @type {AppDetail | null} */
  const app = await find(["apps", name], { offset, limit: PAGE_ROWS });
  const explanation = await explain(name, node, app);
  return {
    title: name,
    content: [
      app
        ? about(app, explanation, node)
        : note("No app of this name is running. It has finished, expired or never registered."),
      explanation && explained(explanation),
      app && containers(app.placed, { heading: "Node", cell: (own) => nodeLink(own.node) }),
    ],
  };
}

onSubmit("ask-about", async (fields) => {
  location.hash = addressWith({ node: textOf(fields, "node") });
});
