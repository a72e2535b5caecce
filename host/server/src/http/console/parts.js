// What several pages show.

/** @import { AppView, Container, Content, NodeView, Page } from "./types" */
/** @import { Column } from "./table.js" */
import { el } from "./dom.js";
import { count, duration, percent, size, time } from "./format.js";
import { address } from "./route.js";
import { pager, table } from "./table.js";
import { CAUSES, MISFITS } from "./words.js";

/** A link that can be dragged cannot be selected with the mouse. @param {string} href @param {string} name */
const nameLink = (href, name) => el("a", { href, class: "name", draggable: "false" }, name);

/** @param {string} name */
export const appLink = (name) => nameLink(address(["apps", name]), name);
/** @param {string} name */
export const nodeLink = (name) => nameLink(address(["nodes", name]), name);
/** @param {string} name */
export const queueLink = (name) => nameLink(address(["queues"], { queue: name }), name);

/** @param {string} title @param {...Content} content */
export const section = (title, ...content) =>
  el("section", { "data-key": title }, title && el("h2", {}, title), ...content);

/** The daemon's messages put names between backticks. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? el("code", {}, piece) : piece));

/** @param {string} text */
export const note = (text) => el("p", { class: "note" }, text);

/** A row whose value is empty is left out. @param {[string, Content][]} rows @param {string} [look] */
export function facts(rows, look = "facts") {
  const given = rows.filter(([, value]) => (Array.isArray(value) ? value.length : value));
  const items = given.map(([name, value]) =>
    el("div", { "data-key": name }, el("dt", {}, name), el("dd", {}, value)),
  );
  return el("dl", { class: look }, items);
}

/** @param {number} share */
export const bar = (share) =>
  el(
    "span",
    { class: "bar" },
    el("progress", { value: share, "aria-hidden": "true" }),
    percent(share),
  );

const TONES = new Map([
  ...["lost", "overdrawn", "halted", "worse", "ejected", ...Object.keys(MISFITS)].map(
    (state) => /** @type {const} */ ([state, "bad"]),
  ),
  ...["better", "promoted"].map((state) => /** @type {const} */ ([state, "good"])),
]);

/** @param {string} state */
export const badge = (state) =>
  el(
    "span",
    { class: `badge ${TONES.get(state) ?? ""}`, title: CAUSES[state] ?? MISFITS[state] },
    state,
  );

/** @type {Column<AppView>[]} */
export const APP_COLUMNS = [
  { heading: "App", sort: "name", cell: (app) => appLink(app.name) },
  {
    heading: "State or cause",
    cell: (app) => [badge(app.cause ?? app.state), app.misfit && [" ", badge(app.misfit)]],
  },
  {
    heading: "Waited",
    sort: "-waited",
    isNumber: true,
    cell: (app) => app.waited_ms !== null && duration(app.waited_ms),
  },
  { heading: "Pending", sort: "-pending", isNumber: true, cell: (app) => count(app.pending) },
  { heading: "Queue", sort: "queue", cell: (app) => queueLink(app.queue) },
  { heading: "User", sort: "user", cell: (app) => app.user },
  {
    heading: "Containers",
    sort: "-containers",
    isNumber: true,
    cell: (app) => count(app.containers),
  },
  { heading: "Charge", sort: "-share", cell: (app) => size(app.charge) },
];

/** @type {Column<NodeView>[]} */
export const NODE_COLUMNS = [
  { heading: "Node", sort: "name", cell: (node) => nodeLink(node.name) },
  { heading: "Charged", sort: "-share", cell: (node) => bar(node.share) },
  { heading: "Fullest in", cell: (node) => node.fullest },
  {
    heading: "Containers",
    sort: "-containers",
    isNumber: true,
    cell: (node) => count(node.containers),
  },
  { heading: "State", sort: "state", cell: (node) => badge(node.state) },
  { heading: "Rack", sort: "rack", cell: (node) => node.rack },
];

/** @param {Page<Container>} page @param {Column<Container>} first Its app or its node. */
export function containers(page, first) {
  /** @type {Column<Container>[]} */
  const columns = [
    first,
    { heading: "Size", cell: (own) => size(own.size) },
    { heading: "State", cell: (own) => [own.stage, own.change && `; ${own.change}`] },
    { heading: "Granted", cell: (own) => time(own.granted_ms) },
    {
      heading: "Placed by",
      cell: ({ app, node, policy, revision }) => [
        `${policy ? `${policy}, ` : ""}revision ${revision}. `,
        el("a", { href: address(["apps", app], { node }) }, "See scores"),
      ],
    },
    { heading: "Container", cell: (own) => own.container },
  ];
  return section(
    "Containers",
    table(columns, page.items, (own) => own.container),
    pager(page, "container"),
  );
}
