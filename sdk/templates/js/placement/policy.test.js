import assert from "node:assert/strict";
import { test } from "node:test";
import definition from "./policy.js";
import { configure } from "./sdk/loomyard.js";

test("the fullest node under the ceiling wins", () => {
  const policy = configure(definition, { "ceiling-pct": 75 });
  const nodes = [8, 4, 2].map((memory, id) => ({ id, capacity: [8, 8], free: [8, memory] }));
  assert.deepEqual(policy.score({ resources: [1, 2] }, nodes), [25, 75, -25]);
});
