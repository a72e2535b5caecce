// The nodes.

/** @import { NodeView, Page, Route, View } from "../types" */
import { get } from "../api.js";
import { NODE_COLUMNS, section } from "../parts.js";
import { filters, pageRequest, pager, table } from "../table.js";

/** @param {Route} route @returns {Promise<View>} */
export async function nodesPage(route) {
  const request = pageRequest(route, "-share");
  /** @type {Page<NodeView>} */
  const page = await get(["nodes"], request);
  const rows = table(NODE_COLUMNS, page.items, (node) => node.name, request.sort);
  return {
    title: "Nodes",
    content: section("", filters(page, "Name or rack"), rows, pager(page, "node")),
  };
}
