import { definePolicy, left, MEMORY } from "./sdk/loomyard.js";

export default definePolicy({
  name: "my-policy",
  summary: "Packs each node up to a ceiling of memory use, and spreads what goes beyond it.",
  settings: { ceilingPct: 80 },

  score(shape, nodes) {
    const { ceilingPct } = this.settings;
    return nodes.map((node) => {
      const usedPct = 100 * (1 - left(node, shape, MEMORY) / Math.max(node.capacity[MEMORY], 1));
      return usedPct <= ceilingPct ? usedPct : ceilingPct - usedPct;
    });
  },
});
