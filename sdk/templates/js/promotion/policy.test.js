import assert from "node:assert/strict";
import { test } from "node:test";
import definition from "./policy.js";
import { configure } from "./sdk/loomyard.js";

test("the longest running goes first, and the newest waits", () => {
  const policy = configure(definition, { "after-ms": 100 });
  const candidates = [100, 900, null].map((runningMs) => ({ runningMs }));
  assert.deepEqual(policy.rank(0, [8, 8], candidates), [100, 900, -Infinity]);
});
