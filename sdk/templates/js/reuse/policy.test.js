import assert from "node:assert/strict";
import { test } from "node:test";
import definition from "./policy.js";
import { configure } from "./sdk/loomyard.js";

test("room is freed at the end of the chain", () => {
  const policy = configure(definition, { chain: 2 });
  const after = (generation) => policy.chooseSuccessor({ succeeded: true, generation }, [{}]);
  assert.deepEqual([after(1), after(2)], [{ tag: "inherit", val: 0 }, { tag: "free" }]);
});
