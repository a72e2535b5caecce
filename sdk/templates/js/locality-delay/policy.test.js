import assert from "node:assert/strict";
import { test } from "node:test";
import definition from "./policy.js";
import { configure } from "./sdk/loomyard.js";

test("it waits out the rest of its time", () => {
  const policy = configure(definition, { "wait-ms": 500 });
  assert.deepEqual(policy.decide({ waitedMs: 200 }), { tag: "wait-ms", val: 300 });
  assert.deepEqual(policy.decide({ waitedMs: 500 }), { tag: "accept" });
});
