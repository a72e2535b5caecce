// Names come from apps, nodes and policies, so they are only ever added to the page as text.

/** @typedef {string | Node} Content */

/** @param {string} id */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {Content[]} children @param {string} className */
export function element(tag, children, className = "") {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string[]} headings @param {Content[][]} rows */
export function tableRows(headings, rows) {
  /** @param {string} tag @param {Content[]} cells */
  const row = (tag, cells) =>
    element(
      "tr",
      cells.map((cell) => element(tag, [cell])),
    );
  const body = rows.map((cells) => row("td", cells));
  return rows.length ? [row("th", headings), ...body] : [row("th", ["None"])];
}

export class Refused extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Calls the API. @param {string} method @param {string} path @param {object} [body] */
export async function call(method, path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`v1/${path}`, { method, headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.message);
  return answer;
}
