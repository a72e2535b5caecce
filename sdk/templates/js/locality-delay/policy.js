import { definePolicy } from "./sdk/loomyard.js";

export default definePolicy({
  name: "my-policy",
  summary: "Waits a while for a wanted node, and then takes what is offered.",
  settings: { waitMs: 2000 },

  decide(offer) {
    const left = this.settings.waitMs - offer.waitedMs;
    return left > 0 ? { tag: "wait-ms", val: left } : { tag: "accept" };
  },
});
