import { definePolicy } from "./sdk/loomyard.js";

export default definePolicy({
  name: "my-policy",
  summary: "Promotes the container that an eviction would cost the most work.",
  settings: { afterMs: 0 },

  rank(_node, _free, candidates) {
    const ran = candidates.map((candidate) => candidate.runningMs ?? 0);
    return ran.map((ms) => (ms >= this.settings.afterMs ? ms : -Infinity));
  },
});
