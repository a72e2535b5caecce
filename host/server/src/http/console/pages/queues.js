// The queues, as a tree when they are in order of name.

/** @import { Page, Queue, Route, Status, View } from "../types" */
/** @import { Column } from "../table.js" */
import { get } from "../api.js";
import { el } from "../dom.js";
import { count, counted, duration, percent, size } from "../format.js";
import { badge, bar, note, section } from "../parts.js";
import { address } from "../route.js";
import { filters, pageRequest, pager, table } from "../table.js";

const USERS_SHOWN = 20;

/** In the tree, the part of a name that it shares with its parent is faint. @param {Queue} queue @param {boolean} isTree */
function name({ name, listed, draining }, isTree) {
  const levels = name.split(".");
  const indent = isTree ? levels.slice(1).map(() => el("span", { class: "indent" })) : [];
  const above = name.slice(0, name.lastIndexOf(".") + 1);
  const link = el(
    "a",
    { href: address(["queues"], { queue: name }) },
    el("span", { class: "note" }, above),
    levels.at(-1),
  );
  return el(
    "span",
    { class: "name" },
    indent,
    link,
    (draining || !listed) && [" ", badge(draining ? "draining" : "on demand")],
  );
}

/** @param {Queue} queue */
function users({ name, users, user_max, user_max_apps, user_limit }) {
  const limits = [
    user_max && size(user_max),
    user_max_apps && counted(user_max_apps, "app"),
    user_limit && `a share of ${size(user_limit)}`,
  ].filter(Boolean);
  const named = users
    .filter((own) => own.user !== null)
    .sort((one, other) => other.apps - one.apps);
  if (named.length === 0 && limits.length === 0) return null;
  const lines = named
    .slice(0, USERS_SHOWN)
    .map(({ user, apps, used, pending }) =>
      el(
        "div",
        {},
        el(
          "a",
          { href: address(["apps"], { queue: name.split("@")[0], search: user ?? "" }) },
          user,
        ),
        `: ${counted(apps, "app")}, ${size(used) || "nothing"}, ${count(pending)} pending`,
      ),
    );
  return el(
    "details",
    {},
    el("summary", {}, counted(named.length, "user")),
    limits.length > 0 && el("div", { class: "note" }, `Each may have ${limits.join(", and ")}.`),
    lines,
    named.length > USERS_SHOWN &&
      el(
        "div",
        { class: "note" },
        `And ${count(named.length - USERS_SHOWN)} more with fewer apps.`,
      ),
  );
}

/** @param {Route} route @returns {Promise<View>} */
export async function queuesPage(route) {
  const request = pageRequest(route, "name");
  /** @type {[Page<Queue>, Status]} */
  const [page, status] = await Promise.all([get(["queues", "page"], request), get(["status"])]);
  /** @param {Queue} queue @param {number} number @param {string} [state] */
  const toApps = ({ name }, number, state) =>
    el("a", { href: address(["apps"], { queue: name.split("@")[0], state }) }, count(number));
  /** @param {import("../types").Amounts} amounts */
  const below = (amounts) => el("div", { class: "note" }, size(amounts));
  /** @type {Column<Queue>[]} */
  const columns = [
    { heading: "Queue", sort: "name", cell: (own) => name(own, request.sort === "name") },
    { heading: "Used", sort: "-share", cell: (own) => [bar(own.share), below(own.used)] },
    {
      heading: "Guaranteed",
      sort: "-guaranteed",
      cell: (own) => [percent(own.guaranteed_share), below(own.guaranteed)],
    },
    { heading: "Borrowed", cell: (own) => size(own.borrowed) },
    { heading: "Maximum", cell: (own) => own.max && size(own.max) },
    { heading: "Apps", sort: "-apps", isNumber: true, cell: (own) => toApps(own, own.apps) },
    {
      heading: "Pending",
      sort: "-pending",
      isNumber: true,
      cell: (own) => toApps(own, own.pending, "waiting"),
    },
    {
      heading: "Under guarantee",
      sort: "-under-guarantee",
      isNumber: true,
      cell: (own) => own.under_guarantee_ms > 0 && duration(own.under_guarantee_ms),
    },
    { heading: "Users", cell: users },
  ];
  const rows = table(columns, page.items, (own) => own.name, request.sort);
  const caveat =
    status.nodes === 0 &&
    note("There is no node, so guarantees, and limits that are shares, come to nothing.");
  return {
    title: "Queues",
    content: section("", filters(page, "Name or user"), caveat, rows, pager(page, "queue")),
  };
}
