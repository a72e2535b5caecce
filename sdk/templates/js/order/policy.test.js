import assert from "node:assert/strict";
import { test } from "node:test";
import definition from "./policy.js";
import { apps, configure } from "./sdk/loomyard.js";

test("a short app goes first, unless it came much later", () => {
  // These stand in for the host. An app arrives at the second of its id, and app 0 has no estimate.
  apps.arrivedMs = (app) => Number(app) * 1000;
  apps.estimateMs = (app) => (app === 0n ? null : 500);
  const keys = configure(definition, { "unknown-ms": 5000 }).orderKeys([0n, 1n, 9n]);
  assert.deepEqual(keys, [{ value: 5000 }, { value: 1500 }, { value: 9500 }]);
});
