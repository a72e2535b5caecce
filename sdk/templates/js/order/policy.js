import { apps, definePolicy } from "./sdk/loomyard.js";

export default definePolicy({
  name: "my-policy",
  summary: "Serves the shortest estimate first, and lets a long wait make up for length.",
  settings: { unknownMs: 3_600_000, ageing: 1 },

  orderKeys(waiting) {
    const { unknownMs, ageing } = this.settings;
    // All apps age alike, so the arrival stands for the wait, and no key needs `againMs`.
    return waiting.map((app) => ({
      value: (apps.estimateMs(app) ?? unknownMs) + ageing * apps.arrivedMs(app),
    }));
  },
});
