// The first page: what needs attention, and the last hour.

/** @import { AppView, Content, Fault, NodeView, Page, Queue, Status, TimelinePoint, View } from "../types" */
import { get } from "../api.js";
import { chart } from "../chart.js";
import { el } from "../dom.js";
import { count, counted, duration, percent, significant, time } from "../format.js";
import { APP_COLUMNS, facts, NODE_COLUMNS, note, prose, section } from "../parts.js";
import { address } from "../route.js";
import { table } from "../table.js";
import { CAUSES, MISFITS } from "../words.js";

const ROWS = 5;
const HOUR_MS = 3_600_000;

/** Whether waiting will not help. @param {string} state */
const isStuck = (state) => state in MISFITS;

/** @param {Status} status @param {Fault[]} faults @param {Page<NodeView>} nodes @param {Page<AppView>} apps @param {Page<Queue>} starved */
function attention(status, faults, nodes, apps, starved) {
  /** @param {string} tone @param {string} href @param {string} label @param {Content} rest */
  const item = (tone, href, label, rest) =>
    el("li", { class: tone }, el("a", { href }, label), rest);
  const warnings = [...status.warnings, ...(status.link?.warnings ?? [])];
  const recent = faults.filter((fault) => status.now_ms - fault.at_ms < HOUR_MS);
  const troubled = ["lost", "overdrawn", "cordoned"].filter((state) => nodes.states[state]);
  const causes = Object.entries(apps.states)
    .filter(([state]) => !["waiting", "running", "idle"].includes(state))
    .sort(([, one], [, other]) => other - one);
  /** @param {[string, number]} cause */
  const waiting = ([state, many]) =>
    item(
      isStuck(state) ? "bad" : "",
      address(["apps"], { state }),
      `${counted(many, "app")} ${isStuck(state) ? "cannot start" : "waiting"}: ${state}`,
      `. ${MISFITS[state] ?? CAUSES[state] ?? ""}`,
    );
  const toStarved = address(["queues"], { state: "under-guarantee" });
  const unlisted = starved.total - starved.items.length;
  const items = [
    ...warnings.map((text) => el("li", { class: "bad" }, prose(text))),
    ...recent.map(({ policy, count, kind, at_ms, message }) =>
      item(
        "bad",
        address(["policies"]),
        `${policy} has had ${counted(count, "fault")}`,
        ` of kind ${kind}, last at ${time(at_ms)}: ${message}`,
      ),
    ),
    ...causes.filter(([state]) => isStuck(state)).map(waiting),
    ...starved.items.map(({ name, under_guarantee_since_ms }) =>
      item(
        "",
        toStarved,
        `${name} is under its guarantee`,
        `, with work waiting, since ${time(under_guarantee_since_ms ?? status.now_ms)}`,
      ),
    ),
    ...(unlisted > 0
      ? [item("", toStarved, `${counted(unlisted, "more queue")} under guarantee`, null)]
      : []),
    ...troubled.map((state) =>
      item(
        "",
        address(["nodes"], { state }),
        `${counted(nodes.states[state], "node")} ${state}`,
        null,
      ),
    ),
    ...causes.filter(([state]) => !isStuck(state)).map(waiting),
  ];
  return section(
    "Needs attention",
    items.length ? el("ul", { class: "attention" }, items) : note("Nothing does."),
  );
}

/** @param {Status} status */
function totals({ nodes, apps, containers, capacity, charge }) {
  /** @type {[string, string][]} */
  const charged = Object.entries(capacity).map(([name, all]) => [
    `Charged ${name}`,
    percent((charge[name] ?? 0) / all),
  ]);
  return facts(
    [
      ["Nodes", count(nodes)],
      ["Apps", count(apps)],
      ["Containers", count(containers.live)],
      ["Pending", count(containers.pending)],
      ...charged,
    ],
    "totals",
  );
}

/** @param {TimelinePoint[]} points */
function lastHour(points) {
  /** @param {string} name @param {(point: TimelinePoint) => number} value @param {TimelinePoint[]} among @returns {import("../chart.js").Line} */
  const line = (name, value, among = points) => ({
    name,
    points: among.map((point) => [point.at_ms, value(point)]),
  });
  const resources = Object.keys(points[points.length - 1].shares);
  const granting = points.filter((point) => point.grants > 0);
  const waits = [
    line("mean", (own) => own.mean_wait_ms, granting),
    line("longest", (own) => own.longest_wait_ms, granting),
  ];
  return section(
    "The last hour",
    el(
      "div",
      { class: "charts" },
      chart(
        "Charged",
        resources.map((name) => line(name, (own) => own.shares[name] ?? 0)),
        percent,
        { top: 1 },
      ),
      chart("Containers that wait", [line("pending", (own) => own.pending)], significant),
      chart("Waits of those granted", waits, duration),
    ),
  );
}

/** @returns {Promise<View>} */
export async function homePage() {
  /** @type {[Status, {faults: Fault[]}, Page<NodeView>, Page<AppView>, Page<Queue>, {points: TimelinePoint[]}]} */
  const [status, { faults }, nodes, apps, starved, { points }] = await Promise.all([
    get(["status"]),
    get(["policies", "faults"], { inputs: false }),
    get(["nodes"], { sort: "-share", limit: ROWS }),
    get(["apps"], { state: "waiting", sort: "-waited", limit: ROWS }),
    get(["queues", "page"], { state: "under-guarantee", sort: "-under-guarantee", limit: ROWS }),
    get(["timeline"]),
  ]);
  return {
    title: "Overview",
    content: [
      attention(status, faults, nodes, apps, starved),
      totals(status),
      lastHour(points),
      section(
        "Waiting longest",
        table(APP_COLUMNS, apps.items, (app) => app.name) || note("No app waits."),
      ),
      section(
        "Fullest nodes",
        table(NODE_COLUMNS, nodes.items, (node) => node.name) || note("No node has reported yet."),
      ),
    ],
  };
}
