// The running apps, each with why it waits.

/** @import { AppView, Page, Route, View } from "../types" */
import { get } from "../api.js";
import { APP_COLUMNS, section } from "../parts.js";
import { filters, pageRequest, pager, table } from "../table.js";

/** @param {Route} route @returns {Promise<View>} */
export async function appsPage(route) {
  const request = pageRequest(route, "-waited");
  /** @type {Page<AppView>} */
  const page = await get(["apps"], request);
  const rows = table(APP_COLUMNS, page.items, (app) => app.name, request.sort);
  return {
    title: "Apps",
    content: section("", filters(page, "Name, queue or user"), rows, pager(page, "app")),
  };
}
