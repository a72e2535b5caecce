// Tables, and lists that the daemon searches, sorts and pages.

/** @import { Content, Page, Route } from "./types" */
import { el } from "./dom.js";
import { count, counted, time } from "./format.js";
import { form, onSubmit, textOf } from "./forms.js";
import { addressWith, currentRoute } from "./route.js";

export const PAGE_ROWS = 50;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} heading
 * @property {(item: T) => Content} cell
 * @property {string} [sort] What a first click on the heading sorts by. A second reverses it.
 * @property {boolean} [isNumber]
 */

/** @template T @param {Column<T>} column @param {string} [sorted] */
function heading({ heading, sort, isNumber }, sorted) {
  const attributes = { scope: "col", class: isNumber && "number" };
  if (!sort || !sorted) return el("th", attributes, heading);
  const field = sort.replace(/^-/, "");
  const direction = { [field]: "ascending", [`-${field}`]: "descending" }[sorted];
  const reversed = sorted === field ? `-${field}` : field;
  const link = el("a", { href: addressWith({ sort: direction ? reversed : sort }) }, heading);
  return el("th", { ...attributes, "aria-sort": direction }, link);
}

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} items
 * @param {(item: T) => string | number} key Tells the rows apart, so that each keeps its element.
 * @param {string} [sorted] What the items are sorted by, if the reader may change that.
 */
export function table(columns, items, key, sorted) {
  const rows = items.map((item) =>
    el(
      "tr",
      { "data-key": key(item) },
      columns.map(({ cell, isNumber }) => el("td", { class: isNumber && "number" }, cell(item))),
    ),
  );
  const headings = el(
    "tr",
    {},
    columns.map((column) => heading(column, sorted)),
  );
  const whole = el("table", {}, el("thead", {}, headings), el("tbody", {}, rows));
  return items.length > 0 && el("div", { class: "scroll", tabindex: 0 }, whole);
}

/** The parameters of the request for the page of a list that an address names. @param {Route} route @param {string} sort */
export const pageRequest = ({ query }, sort) => ({
  search: query.search,
  state: query.state,
  queue: query.queue,
  offset: query.offset,
  sort: query.sort ?? sort,
  limit: PAGE_ROWS,
});

/** @param {Page<unknown>} page @param {string} noun */
export function pager({ total, offset, items, as_of_ms }, noun) {
  /** @param {string} label @param {number} to */
  const link = (label, to) =>
    el("a", { href: addressWith({ offset: to || undefined }), "data-key": label }, label);
  const last = Math.max(0, Math.ceil(total / PAGE_ROWS) - 1) * PAGE_ROWS;
  const shown = items.length
    ? `${count(offset + 1)} to ${count(offset + items.length)} of ${counted(total, noun)}`
    : `No ${noun}s${total ? " this far down" : ""}`;
  return el(
    "nav",
    { class: "pager", "aria-label": `Pages of ${noun}s` },
    el("span", {}, `${shown}, as of ${time(as_of_ms)}`),
    offset > 0 && [
      link("First", 0),
      link("Previous", Math.min(last, Math.max(0, offset - PAGE_ROWS))),
    ],
    offset < last && [link("Next", offset + PAGE_ROWS), link("Last", last)],
  );
}

/** A search box, and a link for each state that the list has. @param {Page<unknown>} page @param {string} hint */
export function filters({ states }, hint) {
  const { search, state, queue } = currentRoute().query;
  /** @param {string} label @param {string | undefined} wanted */
  const chip = (label, wanted) =>
    el(
      "a",
      {
        href: addressWith({ state: wanted }),
        "aria-current": wanted === state && "true",
        "data-key": wanted,
      },
      label,
    );
  const all = Object.entries(state ? { [state]: 0, ...states } : states).sort();
  return el(
    "div",
    { class: "filters" },
    form(
      "search",
      { role: "search" },
      el("input", {
        type: "search",
        name: "search",
        "data-key": search,
        value: search,
        placeholder: hint,
        "aria-label": hint,
      }),
      el("button", {}, "Search"),
    ),
    chip("All", undefined),
    all.map(([name, many]) => chip(`${name} ${count(many)}`, name)),
    queue &&
      el("a", { href: addressWith({ queue: undefined }), "aria-current": "true" }, `In ${queue} ✕`),
  );
}

onSubmit("search", async (fields) => {
  location.hash = addressWith({ search: textOf(fields, "search") });
});
