import { definePolicy } from "./sdk/loomyard.js";

export default definePolicy({
  name: "my-policy",
  summary: "Passes room to the most urgent successor, for a few containers in a row.",
  settings: { chain: 4 },

  chooseSuccessor({ succeeded, generation }, successors) {
    const passes = succeeded && successors.length > 0 && generation < this.settings.chain;
    return passes ? { tag: "inherit", val: 0 } : { tag: "free" };
  },
});
